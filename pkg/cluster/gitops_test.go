package cluster

import (
	"encoding/json"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestGitOpsOwnsOnlyThePoolsWhoseCountItStates(t *testing.T) {
	const cluster = `{"annotations": {"gitops.kubectl-machine.io/resized": "Argo CD"}, "managedFields": [{"manager": "kustomize-controller",
		"fieldsV1": {"f:spec": {"f:topology": {"f:workers": {"f:machineDeployments": {
			"k:{\"name\":\"stated\"}": {".": {}, "f:replicas": {}}, "k:{\"name\":\"free\"}": {".": {}, "f:class": {}}}}}}}}]}`
	var object metav1.ObjectMeta
	if err := json.Unmarshal([]byte(cluster), &object); err != nil {
		t.Fatal(err)
	}
	for pool, want := range map[string]string{"stated": "Flux", "free": "", "resized": "Argo CD", "": ""} {
		if got := gitOpsOwning(&object, pool); got != want {
			t.Errorf("pool %q is managed by %q, not %q", pool, got, want)
		}
	}
}
