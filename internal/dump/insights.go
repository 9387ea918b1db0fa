package dump

import (
	"regexp"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// insightsKinds are the files of an Insights archive whose kind it holds in full. Most leave their kind to their path.
// It has only some of the pods and budgets, which would pass for all of them.
var insightsKinds = []struct {
	path *regexp.Regexp
	kind metav1.TypeMeta
}{
	{insightsPath(`config/node/[^/]+`), metav1.TypeMeta{APIVersion: "v1", Kind: "Node"}},
	{insightsPath(`config/infrastructure`), metav1.TypeMeta{APIVersion: "config.openshift.io/v1", Kind: "Infrastructure"}},
	{insightsPath(`config/version`), metav1.TypeMeta{APIVersion: "config.openshift.io/v1", Kind: "ClusterVersion"}},
	{insightsPath(`config/machines/.+`), metav1.TypeMeta{APIVersion: "machine.openshift.io/v1beta1", Kind: "Machine"}},
	{insightsPath(`machinesets/.+`), metav1.TypeMeta{APIVersion: "machine.openshift.io/v1beta1", Kind: "MachineSet"}},
	{insightsPath(`config/machinehealthchecks/.+`), metav1.TypeMeta{APIVersion: "machine.openshift.io/v1beta1", Kind: "MachineHealthCheck"}},
	{insightsPath(`config/controlplanemachinesets/.+`), metav1.TypeMeta{APIVersion: "machine.openshift.io/v1", Kind: "ControlPlaneMachineSet"}},
	{
		insightsPath(`config/clusteroperator/operator\.openshift\.io/etcd/cluster`),
		metav1.TypeMeta{APIVersion: "operator.openshift.io/v1", Kind: "Etcd"},
	},
}

// insightsSample matches the folders in which it keeps a few objects of a kind.
var insightsSample = insightsPath(`config/(pod|pdbs|persistentvolumes)/.+`)

// masked matches a value that Insights has replaced, letter for letter.
var masked = regexp.MustCompile(`(:\s*)"x{3,}"`)

func insightsPath(pattern string) *regexp.Regexp {
	return regexp.MustCompile(`(?:^|/)` + pattern + `\.json$`)
}

// insightsKind is false of any other file.
func insightsKind(file string) (metav1.TypeMeta, bool) {
	for _, row := range insightsKinds {
		if row.path.MatchString(file) {
			return row.kind, true
		}
	}
	return metav1.TypeMeta{}, false
}

// unmask empties the masked values, which would otherwise look equal to each other and unequal to all else.
func unmask(data []byte) []byte { return masked.ReplaceAll(data, []byte(`${1}""`)) }
