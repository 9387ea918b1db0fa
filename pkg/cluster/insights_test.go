package cluster_test

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
)

func TestInsightsArchiveHasKindsInItsPathsAndMaskedValues(t *testing.T) {
	const machine = `{"metadata":{"name":%q,"namespace":"openshift-machine-api"},"spec":{"providerID":"xxxxxxxxxxxx"},"status":{"nodeRef":{"name":%[1]q}}}`
	const node = `{"metadata":{"name":%q},"spec":{"providerID":"xxxxxxxxxxxx"},"status":{"conditions":[{"type":"Ready","status":%q}]}}`
	folder := t.TempDir()
	for name, status := range map[string]string{"a": "True", "b": "Unknown"} {
		write(t, filepath.Join(folder, "config/machines", home, name+".json"), fmt.Sprintf(machine, name))
		write(t, filepath.Join(folder, "config/node", name+".json"), fmt.Sprintf(node, name, status))
	}
	diagnose(t, folder, "").has("^node-unhealthy \\w+ b: ").lacks("^duplicate-instance", "^node-missing", "^node-unhealthy \\w+ a: ")
}

func TestTwoObjectsOfOneNameAreReported(t *testing.T) {
	in := openShift(3)
	same := in.find("Machine", "w0").String()
	for twin, reported := range map[string]bool{same: false, strings.Replace(same, `uid: "w0"`, `uid: "other"`, 1): true} {
		client := must(cluster.Load([]string{"-"}, strings.NewReader(in.String()+"---\n"+twin), cluster.Config{}))
		if problems := must(client.Fleet(t.Context())).Problems; strings.Contains(fmt.Sprint(problems), "w0") != reported {
			t.Errorf("want reported=%v, got %q", reported, problems)
		}
	}
}
