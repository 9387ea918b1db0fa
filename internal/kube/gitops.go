package kube

import "strings"

// gitOpsTools are named by the beginnings of their field managers.
var gitOpsTools = map[string]string{
	"argocd":               "Argo CD",
	"kustomize-controller": "Flux",
	"helm-controller":      "Flux",
	"fleetagent":           "Fleet",
	"configsync":           "Config Sync",
}

// GitOpsTool names the tool behind a field manager that keeps putting its fields back; empty for any other.
func GitOpsTool(manager string) string {
	for prefix, tool := range gitOpsTools {
		if strings.HasPrefix(manager, prefix) {
			return tool
		}
	}
	return ""
}
