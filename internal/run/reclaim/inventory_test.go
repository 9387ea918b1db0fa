package reclaim

import (
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestWhatClaimsAnInstance(t *testing.T) {
	const home = "openshift-machine-api"
	machine := func(name, id, node string) *facts.Machine {
		ref := model.Ref{APIGroup: api.OpenShift.Group, Namespace: home, Name: name}
		return &facts.Machine{Ref: ref, Instance: facts.Instance{ID: id}, Node: node}
	}
	names := func(path string) map[string]string { return map[string]string{api.OpenShift.NodeAnnotation: path} }
	for name, c := range map[string]struct {
		machine     *facts.Machine
		annotations map[string]string
		claimed     bool
	}{
		"its ID":                           {machine("any", "i-1", ""), nil, true},
		"its name, with no ID yet":         {machine("worker", "", ""), nil, true},
		"its Node, with no ID":             {machine("any", "", "node"), nil, true},
		"a namesake on another instance":   {machine("worker", "i-2", ""), names(home + "/worker"), false},
		"a Machine that is shown gone":     {machine("any", "i-2", ""), names(home + "/gone"), false},
		"a Machine that has no ID yet":     {machine("new", "", ""), names(home + "/new"), true},
		"a namespace that was not listed":  {machine("any", "i-2", ""), names("other/worker"), true},
		"a management cluster's Machine":   {machine("any", "i-2", ""), map[string]string{"cluster.x-k8s.io/machine": "m"}, true},
		"a MachinePool":                    {machine("any", "i-2", ""), map[string]string{"cluster.x-k8s.io/owner-kind": "MachinePool"}, true},
		"nothing, and its Node names none": {machine("any", "i-2", ""), nil, false},
	} {
		node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", Annotations: c.annotations}}
		node.Spec.ProviderID = "aws:///zone/i-1"
		all := inventory{
			sites:  []site{newSite(&facts.Snapshot{Machines: []*facts.Machine{c.machine}, Nodes: map[string]*corev1.Node{"node": node}})},
			covers: func(group, namespace string) bool { return group == api.OpenShift.Group && namespace == home },
		}
		if claimant := all.claimant(cloud.Instance{ID: "i-1", Name: "worker"}.Identity()); (claimant != "") != c.claimed {
			t.Errorf("%s: got %q", name, claimant)
		}
	}
}

func TestOnlyClusterAPITagsAreToldApartByNamespace(t *testing.T) {
	for _, c := range []struct {
		group, namespace, tagged string
		kept                     bool
	}{
		{api.OpenShift.Group, "openshift-machine-api", installerNamespace, false},
		{api.ClusterAPI.Group, openShiftNamespace, installerNamespace, false},
		{api.ClusterAPI.Group, "team-a", "team-a", false},
		{api.ClusterAPI.Group, "team-a", "team-b", true},
		{api.ClusterAPI.Group, "team-a", installerNamespace, true},
	} {
		if got := otherOwner(cloud.Instance{Namespace: c.tagged}, c.group, c.namespace); (got != "") != c.kept {
			t.Errorf("%+v: got %q", c, got)
		}
	}
}
