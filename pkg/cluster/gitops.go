package cluster

import (
	"encoding/json"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
)

// managedFields is a tree of the fields that one manager has set.
type managedFields map[string]managedFields

// gitOpsOwning names the GitOps tool that manages an object's replicas, or those of a pool in its topology; empty if none does.
func gitOpsOwning(countOwner metav1.Object, pool string) string {
	for _, entry := range countOwner.GetManagedFields() {
		var fields managedFields
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // the API server has written it
		holder := fields["f:spec"]
		if pool != "" {
			holder = holder["f:topology"]["f:workers"]["f:machineDeployments"][fmt.Sprintf(`k:{"name":%q}`, pool)]
		}
		_, owns := holder["f:replicas"]
		if tool := kube.GitOpsTool(entry.Manager); owns && tool != "" {
			return tool
		}
	}
	return countOwner.GetAnnotations()[record.GitOpsKey(pool)]
}
