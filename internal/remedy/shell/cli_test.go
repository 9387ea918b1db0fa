package shell

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestCommandsReachTheSameCluster(t *testing.T) {
	oc := CLI{"oc", "--context=prod"}
	machine := model.Ref{APIGroup: "cluster.x-k8s.io", Kind: "Machine", Namespace: "ns", Name: "m"}
	for _, tt := range []struct{ got, want string }{
		{oc.OnMachine("delete", machine, "--yes"), "oc machine delete m -n ns --yes --context=prod"},
		{CLI{}.Plugin("list"), "kubectl machine list"},
		{oc.Admin("drain", "a"), "oc --context=prod adm drain a"},
		{CLI{"kubectl"}.Admin("drain", "a"), "kubectl drain a"},
		{oc.On("get", machine), "oc --context=prod -n ns get machines.cluster.x-k8s.io/m"},
		{oc.On("get", model.NodeRef("a")), "oc --context=prod get nodes/a"},
		{oc.On("get", model.Ref{Kind: "StorageClass", Name: "a b"}), "oc --context=prod get 'storageclass/a b'"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}
