package cluster

import (
	"bytes"
	"cmp"
	"encoding/json"
	"slices"

	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset/drift"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// capacityIn reads the size of a set's next instances from the annotations that the autoscaler goes by.
func capacityIn(annotations map[string]string) corev1.ResourceList {
	const upstream = "capacity.cluster-autoscaler.kubernetes.io/"
	amounts := map[corev1.ResourceName]string{
		corev1.ResourceCPU:    cmp.Or(annotations[upstream+"cpu"], annotations["machine.openshift.io/vCPU"]),
		corev1.ResourceMemory: cmp.Or(annotations[upstream+"memory"], annotations["machine.openshift.io/memoryMb"]+"Mi"),
	}
	capacity := corev1.ResourceList{}
	for name, amount := range amounts {
		if quantity, err := resource.ParseQuantity(amount); err == nil && quantity.Sign() > 0 {
			capacity[name] = quantity
		}
	}
	return capacity
}

// templates holds the providerSpec of each set, and compares each pair of specs once, since a set's Machines share theirs.
type templates struct {
	bySet    map[model.Ref]json.RawMessage
	compared map[specPair][]model.Drift
}

type specPair struct{ actual, template string }

func newTemplates() templates {
	return templates{map[model.Ref]json.RawMessage{}, map[specPair][]model.Drift{}}
}

func (t templates) add(set *machinev1beta1.MachineSet) {
	t.bySet[model.Ref{Name: set.Name, UID: string(set.UID)}] = rawOf(set.Spec.Template.Spec.ProviderSpec.Value)
}

func (t templates) outdated(m *facts.Machine, object *machinev1beta1.Machine) []model.Drift {
	actual, template := rawOf(object.Spec.ProviderSpec.Value), t.bySet[model.Ref{Name: m.Owner.Name, UID: m.Owner.UID}]
	if m.Deletion != nil || template == nil || bytes.Equal(actual, template) {
		return nil
	}
	pair := specPair{string(actual), string(template)}
	if _, done := t.compared[pair]; !done {
		t.compared[pair] = drift.Between(actual, template)
	}
	return t.compared[pair]
}

// templateDrift leaves out what either side does not state.
func templateDrift(from, to machineTemplate) []model.Drift {
	return slices.DeleteFunc([]model.Drift{
		{Field: "version", From: from.Version, To: to.Version},
		{Field: "infrastructureRef", From: from.InfrastructureRef.Name, To: to.InfrastructureRef.Name},
		{Field: "bootstrap.configRef", From: from.Bootstrap.ConfigRef.Name, To: to.Bootstrap.ConfigRef.Name},
	}, func(d model.Drift) bool { return d.From == d.To || d.From == "" || d.To == "" })
}

// outdated goes by the version, and by the template that the InfraMachine was cloned from, since templates are not edited.
func (r *references) outdated(m *facts.Machine, machine *clusterv1.Machine) []model.Drift {
	set := r.owners[m.Owner.Kind+"/"+m.Owner.Name]
	if set == nil || m.Deletion != nil || updatingInPlace(m.Annotations) {
		return nil
	}
	actual := machineTemplate{Version: machine.Spec.Version}
	if upgradesInPlace(set) {
		actual.Version = ""
	}
	if infra := r.infra[machine.Spec.InfrastructureRef.Kind+"/"+machine.Spec.InfrastructureRef.Name]; infra != nil {
		actual.InfrastructureRef.Name = infra.Annotations[clusterv1.TemplateClonedFromNameAnnotation]
	}
	return templateDrift(actual, cmp.Or(r.deploymentOf(set), set).Spec.Template.Spec)
}
