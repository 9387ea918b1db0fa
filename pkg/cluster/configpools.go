package cluster

import (
	"cmp"
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/intstr"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
)

const configGroup = "machineconfiguration.openshift.io"

var (
	configPools = kube.ResourceOf[configPool](configGroup, "v1", "machineconfigpools", "MachineConfigPool")
	configNodes = kube.ResourceOf[configNode](configGroup, "v1", "machineconfignodes", "MachineConfigNode")
)

type configPool struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		NodeSelector   *metav1.LabelSelector `json:"nodeSelector"`
		Paused         bool                  `json:"paused"`
		MaxUnavailable *intstr.IntOrString   `json:"maxUnavailable"`
		Configuration  struct {
			Name string `json:"name"`
		} `json:"configuration"`
	} `json:"spec"`
	Status anyStatus `json:"status"`
}

type configNode struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            anyStatus `json:"status"`
}

// wantConfigPools asks only where Nodes show the operator: files and other clusters would else lack pools that nobody has.
func wantConfigPools(v *View, s *facts.Snapshot) []kube.Query {
	for _, node := range s.Nodes {
		update := nodes.UpdateOf(node)
		if update.Current != "" && v.intent.Diagnose || update.UnderWay() || nodes.AwaitsTurn(node) {
			return []kube.Query{{Resource: configPools}}
		}
	}
	return nil
}

func fillConfigPools(v *View, s *facts.Snapshot) {
	for _, object := range objects[*configPool](v, facts.EvidenceConfigPools) {
		pool := facts.ConfigPool{
			Ref: refOf(configGroup, configPools.Kind, object), Selector: drain.Selector(object.Spec.NodeSelector), Paused: object.Spec.Paused,
			MaxUnavailable: ptr.Deref(object.Spec.MaxUnavailable, intstr.FromInt32(1)), Target: object.Spec.Configuration.Name,
		}
		for _, c := range object.Status.conditions() {
			switch {
			case c.Status != "True":
			case c.Type == "Updating":
				pool.UpdatingSince = c.Since
			case slices.Contains([]string{"RenderDegraded", "ImageBuildDegraded", "BuildFailed", "PinnedImageSetsDegraded"}, c.Type):
				pool.Trouble = "it is " + c.Type + " (" + cmp.Or(c.Message, c.Reason, "it gives no reason") + ")"
			}
		}
		s.ConfigPools = append(s.ConfigPools, pool)
	}
}

func wantConfigNodes(v *View, s *facts.Snapshot) []kube.Query {
	if !v.intent.Diagnose || len(drainedByUpdate(s)) == 0 {
		return nil
	}
	return []kube.Query{{Resource: configNodes}}
}

func fillConfigNodes(v *View, s *facts.Snapshot) {
	s.DrainErrors = map[string]string{}
	for _, object := range objects[*configNode](v, facts.EvidenceConfigNodes) {
		for _, c := range object.Status.conditions() {
			if c.Type == "Drained" && c.Status == "Unknown" && testimony.NamesFailure(c.Message) {
				s.DrainErrors[object.Name] = c.Message
			}
		}
	}
}

// drainedByUpdate names the Nodes that the operator is draining.
func drainedByUpdate(s *facts.Snapshot) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool { return !nodes.UpdateOf(s.Nodes[name]).Draining() })
}
