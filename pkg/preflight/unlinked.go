package preflight

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const cloudTaint = "node.cloudprovider.kubernetes.io/uninitialized"

var nodeUnlinked = &check{
	id:      "node-unlinked",
	refuses: true,
	summary: "A Node has joined from the Machine's instance, and is not linked to it",
	explanation: "The Node is found by its name, an address or its providerID. A warning in `doctor` after 5 minutes. " +
		"An error before a deletion, which would skip the drain and kill the Node's pods; a warning once the Node is cordoned and empty.",
	machine: func(s *scope, m *facts.Machine) {
		node := nodes.Unlinked(s.Snapshot, m)
		if node == nil || !s.intent.Diagnose {
			return
		}
		why, option := whyUnlinked(s.Snapshot, m, node)
		severity := severityNow(s.proposal, life.Of(s.Snapshot, m).OnItsWay())
		s.report(severity, m.Ref, "Node %s has joined, but is not linked to this Machine. %s", node.Name, why).
			about(model.NodeRef(node.Name)).offer(option)
	},
	target: func(s *scope, m *facts.Machine) {
		if m.Node != "" || m.Nodeless || m.Deletion != nil || !m.HasInstance() && len(s.Nodes) == 0 || !s.require(m, facts.EvidenceNodes) {
			return
		}
		if node := nodes.Unlinked(s.Snapshot, m); node != nil {
			reportUndrained(s, m, node)
		}
	},
}

func whyUnlinked(s *facts.Snapshot, m *facts.Machine, node *corev1.Node) (string, remedy.Option) {
	ours, its := m.Instance.ProviderID, node.Spec.ProviderID
	compare := remedy.Safe("Find out which of the two is wrong", s.WorkloadCLI.On("describe", model.NodeRef(node.Name))).Then(lookInto(s, m.Ref)...)
	switch {
	case its == "" && life.StartUpTaint(node) == cloudTaint:
		return "It has no providerID, and still has taint " + cloudTaint + ": no cloud controller manager has set it up.", findCloudController(s)
	case its == "":
		return "It has no providerID, which its kubelet or a cloud controller manager has to set.", findCloudController(s)
	case ours == "":
		return "The Machine has no providerID; the Node's is " + its + ".",
			remedy.Safe("See why its provider has set none", lookInto(s, providerObject(m))...)
	case ours != its:
		return fmt.Sprintf("Their providerIDs differ: the Node has %s, and the Machine %s.", its, ours), compare
	}
	return "Their providerIDs agree, so the controller that links them has not acted.", remedy.Safe("Read its log", lookInto(s, m.Ref)...)
}

// providerObject is the one in which a Machine's provider writes.
func providerObject(m *facts.Machine) model.Ref {
	if m.Infra != nil {
		return m.Infra.Ref
	}
	return m.Ref
}

func findCloudController(s *facts.Snapshot) remedy.Option {
	return remedy.Safe("Check that the cloud controller manager is installed and runs, and read its log",
		shell.Command(s.WorkloadCLI, "get", "pods", "--all-namespaces")+" | grep -i cloud")
}

func reportUndrained(s *scope, m *facts.Machine, node *corev1.Node) {
	var pods []model.Ref
	for _, pod := range s.Pods {
		if pod.Spec.NodeName == node.Name && drain.Live(pod) && drain.Action(m, pod) == facts.DrainEvict {
			pods = append(pods, podRef(pod))
		}
	}
	message := fmt.Sprintf("Node %s runs on this Machine's instance and is not linked to it, so the deletion skips the drain", node.Name)
	asked := slices.Contains(s.PodQueries, facts.PodQuery{Node: node.Name}) || slices.Contains(s.PodQueries, facts.PodQuery{})
	seen := asked && s.Unread(facts.EvidencePods, "") == ""
	if len(pods) == 0 && seen && node.Spec.Unschedulable {
		s.report(model.Warning, m.Ref, "%s, and leaves the Node behind. It is cordoned and empty.", message).about(model.NodeRef(node.Name))
		return
	}
	victims := "whatever runs there"
	if len(pods) > 0 {
		victims = text.Count(len(pods), "pod") + ": " + paths(pods)
	}
	s.report(model.Error, m.Ref, "%s, and kills %s.", message, victims).about(model.NodeRef(node.Name)).about(pods...).
		offer(remedy.Disruptive("Drain the Node yourself first", s.WorkloadCLI.Admin("drain", node.Name, "--ignore-daemonsets")).
			UndoneBy(setCordon(s.Snapshot, node.Name, false)))
}
