package cluster

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
)

// fetchCommand collects the kinds that the files lack. The controller's log is beyond it.
func (v *View) fetchCommand(s *facts.Snapshot) string {
	kinds := map[string][]string{} // by the body of the loop that gets them
	for _, f := range v.listings {
		if _, err := f.state(); err == nil {
			continue
		}
		body := fetchOne(s.CLI, f.query.Namespace)
		if f.inWorkload {
			body = fetchOne(s.WorkloadCLI, "")
		}
		kinds[body] = append(kinds[body], f.query.String())
		if f.query.Kind == kube.Budgets.Kind { // they will raise questions about their pods
			kinds[body] = append(kinds[body], kube.Pods.Name)
		}
	}
	var loops []string
	for _, body := range slices.Sorted(maps.Keys(kinds)) {
		names := slices.Compact(slices.Sorted(slices.Values(kinds[body])))
		loops = append(loops, fmt.Sprintf("for k in %s; do %s; done", shell.Command(nil, names...), body))
	}
	if len(loops) == 0 {
		return ""
	}
	into := " > "
	if v.site.client.dump.Supplemented() { // what was fetched before has raised further questions
		into = " >> "
	}
	return "{ " + strings.Join(loops, "; ") + "; }" + into + dump.Supplement
}

// fetchOne gets the kind $k, and leaves a receipt, since an empty List does not say what it is a list of.
func fetchOne(cli shell.CLI, namespace string) string {
	where := []string{"-A"}
	if namespace != "" {
		where = []string{"-n", namespace}
	}
	get := shell.Command(cli, append([]string{"get", "-o", "json"}, where...)...)
	return get + ` $k && printf '{"fetched":"%s","from":"%s"}' $k ` + shell.Quote(namespace)
}
