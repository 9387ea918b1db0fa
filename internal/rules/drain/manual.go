package drain

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// ManualDrain is the drain of a Node that has no Machine, and so no controller to do it.
type ManualDrain struct {
	// Pods are those that it has to move. Bare are those among them that nothing would recreate.
	Pods, Bare []string
	Command    string
}

// Manual goes by the pods that a snapshot has.
func Manual(s *facts.Snapshot, node *corev1.Node) ManualDrain {
	var d ManualDrain
	for _, pod := range s.Pods {
		if pod.Spec.NodeName != node.Name || !Live(pod) || Action(nodes.StandIn(node), pod) != facts.DrainEvict {
			continue
		}
		d.Pods = append(d.Pods, pod.Namespace+"/"+pod.Name)
		if metav1.GetControllerOfNoCopy(pod) == nil {
			d.Bare = append(d.Bare, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(d.Pods)
	slices.Sort(d.Bare)
	words := []string{"drain", node.Name, "--ignore-daemonsets", "--delete-emptydir-data"}
	if len(d.Bare) > 0 {
		words = append(words, "--force")
	}
	d.Command = s.WorkloadCLI.Admin(words...)
	return d
}

// Loss is a clause about the pods that are lost for good; empty if none is.
func (d ManualDrain) Loss() string {
	if len(d.Bare) == 0 {
		return ""
	}
	return ", which loses " + text.List(d.Bare) + " for lack of a controller"
}
