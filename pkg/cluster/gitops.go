package cluster

import (
	"encoding/json"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// gitOpsOwning names the GitOps tool that manages the count at a JSON pointer; empty if none does.
func gitOpsOwning(countOwner metav1.Object, pointer string) string {
	for _, entry := range countOwner.GetManagedFields() {
		var fields map[string]any
		_ = json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) // the API server has written it
		if owns(fields, strings.Split(strings.TrimPrefix(pointer, "/"), "/")) {
			return kube.GitOpsTool(entry.Manager)
		}
	}
	return ""
}

// owns takes any item of a list for the one that the path numbers, since managed fields name items by their keys.
func owns(fields map[string]any, path []string) bool {
	if len(path) == 0 {
		return true
	}
	for key, value := range fields {
		below, _ := value.(map[string]any)
		onPath := key == "f:"+path[0] || strings.HasPrefix(key, "k:")
		if onPath && owns(below, path[1:]) {
			return true
		}
	}
	return false
}
