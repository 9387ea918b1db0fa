package e2e

import (
	"maps"
	"slices"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

type machineList struct {
	Kind  string
	Items []struct {
		Machine                                                                 ref
		Set, Zone, InstanceType, InstanceID, Phase, Node, NodeStatus, CreatedAt string
		Drain                                                                   struct {
			Verdict string
			Pods    int
			Checks  []string
		}
	}
}

func TestListWorksInPipes(t *testing.T) {
	w := newWorld(t, "alone")
	w.AddSet("workers", "a", "b")
	workers := sandbox.SetLabel + "=workers"
	w.Paste("oc machine list -o name -l "+workers+" | xargs oc machine delete --dry-run").Says("machine/a dry-run", "machine/b dry-run")
	w.Paste("oc get machines,nodes -A -o yaml | KUBECONFIG= oc machine list -f - -o yaml").Says("nodeStatus: Ready", "kind: MachineList")
	w.Plugin("list", "-l", "no=such").Exits(0).Says("No Machine in namespace")
}

func TestListOfDrainsMakesNoRequestPerMachine(t *testing.T) {
	w := newWorld(t, "a", "b")
	w.pin("a")
	proxy, shell := w.proxied()
	list := decode[machineList](t, shell.Plugin(asJSON("list", "--drain")...).Exits(0))
	a, b := list.Items[0].Drain, list.Items[1].Drain
	expect(t, a.Verdict == "refused" && a.Pods == 1 && a.Checks[0] == "pdb-blocks-drain" && b.Verdict == "ok", "got %+v", list)

	requests := len(proxy.Requests(anyRequest))
	w.AddWorkers("c", "d", "e")
	shell.Plugin("list", "--drain").Exits(0)
	expect(t, len(proxy.Requests(anyRequest)) == 2*requests, "%d requests became %d", requests, len(proxy.Requests(anyRequest))-requests)

	blind := as(w.Cluster, "blind", documentedRoles(t, "rbac-openshift.yaml")[:2], "poddisruptionbudgets")
	blind.Plugin("list", "--drain", "a").Exits(0).Says("you lack the right to list poddisruptionbudgets", "unknown")
}

// listAgreesWithDryRuns holds each Machine's verdict to its own dry run.
func listAgreesWithDryRuns(t *testing.T, shell *sandbox.Shell, namespace string) {
	for _, item := range decode[machineList](t, shell.Plugin(asJSON("list", "--drain", "-n", namespace)...).Exits(0)).Items {
		if item.Machine.Name == "" { // another scenario's Node
			continue
		}
		result := shell.Plugin(asJSON("delete", "--dry-run", "-n", namespace, item.Machine.Name)...)
		checks, severities := map[string]bool{}, map[string]bool{}
		for _, f := range decode[report](t, result).Findings {
			if f.Severity != "info" {
				checks[f.Check], severities[f.Severity] = true, true
			}
		}
		verdict := "ok"
		switch {
		case result.Code == 2:
			verdict = "refused"
		case severities["unknown"]:
			verdict = "unknown"
		case severities["warning"]:
			verdict = "warning"
		}
		if item.Drain.Verdict != verdict || !slices.Equal(slices.Sorted(slices.Values(item.Drain.Checks)), slices.Sorted(maps.Keys(checks))) {
			t.Errorf("list says %+v:%s", item.Drain, result)
		}
	}
}
