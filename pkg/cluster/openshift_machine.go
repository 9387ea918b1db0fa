package cluster

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

func authorityOf(object metav1.Object) machinev1beta1.MachineAuthority {
	if machine, ok := object.(*machinev1beta1.Machine); ok {
		return machine.Status.AuthoritativeAPI
	}
	return ""
}

func (a openShift) machine(v *View, s *facts.Snapshot, object *machinev1beta1.Machine, platform json.RawMessage) *facts.Machine {
	m, status := newMachine(a.api, object), object.Status
	m.Cluster, m.Phase = m.Labels[a.api.LabelPrefix+"cluster"], ptr.Deref(status.Phase, "")
	m.Marked, m.Joining = status.ErrorMessage != nil || status.ErrorReason != nil, joiningOf(status)
	if m.Marked && m.Phase != machinev1beta1.PhaseProvisioning || m.Phase == machinev1beta1.PhaseFailed {
		m.Error = errorOf(status)
	}
	if status.NodeRef != nil {
		m.Node = status.NodeRef.Name
	}
	node := s.Nodes[m.Node]
	m.Role = openShiftRole(m.Labels[a.api.LabelPrefix+"machine-role"], node)

	clues := provider.Clues{
		ProviderID: ptr.Deref(object.Spec.ProviderID, ""), Platform: platform,
		Spec: rawOf(object.Spec.ProviderSpec.Value), Status: rawOf(status.ProviderStatus),
		Labels: m.Labels, Annotations: m.Annotations, Name: m.Name, Namespace: m.Namespace, Cluster: cmp.Or(m.Cluster, s.Cluster.InfraID),
	}
	for _, address := range status.Addresses {
		clues.Addresses = append(clues.Addresses, address.Address)
	}
	clues.Addresses = addresses(clues.Addresses, node)
	if node != nil {
		clues.ProviderID = cmp.Or(clues.ProviderID, node.Spec.ProviderID)
	}
	m.Instance = v.identify(object, nil, clues)
	m.Complaint = openShiftComplaint(m, status)
	m.Drain.AwaitsVolumes = provider.AwaitsVolumes(m.Instance.Provider)
	m.Hosts = hostSelector(m.Instance.Provider, clues.Spec)

	for _, hook := range object.Spec.LifecycleHooks.PreDrain {
		ofEtcd := hook.Name == distribution.OpenShift.Hook
		m.Hooks = append(m.Hooks, facts.Hook{Name: hook.Name, Owner: hook.Owner, Stage: facts.StagePreDrainHook, Etcd: ofEtcd})
	}
	for _, hook := range object.Spec.LifecycleHooks.PreTerminate {
		m.Hooks = append(m.Hooks, facts.Hook{Name: hook.Name, Owner: hook.Owner, Stage: facts.StagePreTerminateHook})
	}
	if authority := status.AuthoritativeAPI; authority != "" && authority != machinev1beta1.MachineAuthorityMachineAPI {
		m.Faults = []facts.Fault{{Kind: facts.FaultMirror, Key: string(authority)}}
	} else {
		if m.Cluster == "" {
			m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoClusterLabel, Key: a.api.LabelPrefix + "cluster"})
		}
		if object.Spec.ProviderSpec.Value == nil {
			m.Faults = append(m.Faults, facts.Fault{Kind: facts.FaultNoProviderSpec, Key: "spec.providerSpec.value"})
		}
	}
	if m.Deletion != nil {
		m.Deletion.Stage = openShiftStage(s, m, status.Conditions)
	}
	return m
}

func errorOf(status machinev1beta1.MachineStatus) string {
	return cmp.Or(ptr.Deref(status.ErrorMessage, ""), string(ptr.Deref(status.ErrorReason, "")), noErrorRecorded)
}

// openShiftRole takes the graver of what the label and the Node say. node may be nil.
func openShiftRole(label string, node *corev1.Node) facts.Role {
	switch {
	case label == "master", label == "control-plane", node != nil && nodes.ControlPlane(node):
		return facts.Master
	case label == "arbiter", node != nil && nodes.HoldsEtcd(node):
		return facts.EtcdOnly
	}
	return facts.Worker
}

func rawOf(extension *runtime.RawExtension) json.RawMessage {
	if extension == nil {
		return nil
	}
	return extension.Raw
}

func openShiftStage(s *facts.Snapshot, m *facts.Machine, conditions []machinev1beta1.Condition) facts.Stage {
	drained := false
	for _, c := range conditions {
		lifted := c.Type == machinev1beta1.MachineDrainable || c.Type == machinev1beta1.MachineTerminable
		isProgress := lifted || c.Type == machinev1beta1.MachineDrained
		if c.Status == corev1.ConditionTrue && isProgress {
			drained = drained || !lifted
			noteProgress(m.Deletion, c.LastTransitionTime)
		}
	}
	switch {
	case !slices.Contains(m.Finalizers, m.API.Finalizer):
		return facts.StageFinalizers
	case !strings.EqualFold(m.Phase, machinev1beta1.PhaseDeleting):
		return facts.StageAccepted
	case !drained && m.Node != "" && m.Drain.Skipped == "" && m.HasHook(facts.StagePreDrainHook):
		return facts.StagePreDrainHook
	case !drained:
		return facts.StageDrain
	case m.HasHook(facts.StagePreTerminateHook):
		return facts.StagePreTerminateHook
	}
	if node := s.Nodes[m.Node]; node != nil && m.Drain.AwaitsVolumes && len(node.Status.VolumesAttached) > 0 {
		return facts.StageVolumes
	}
	return facts.StageInstance
}

// openShiftComplaint prefers a failure to reach the provider, which stops everything else.
func openShiftComplaint(m *facts.Machine, status machinev1beta1.MachineStatus) *facts.Complaint {
	for _, c := range status.Conditions {
		if c.Type == machinev1beta1.InstanceExistsCondition && c.Reason == machinev1beta1.ErrorCheckingProviderReason {
			return &facts.Complaint{Source: "its condition " + string(c.Type), Message: c.Message}
		}
	}
	if m.Marked && m.Error == "" { // as while a bare-metal Machine waits for a host
		return &facts.Complaint{Source: "its errorMessage", Message: errorOf(status), Creating: true}
	}
	if m.Node != "" || status.ProviderStatus == nil {
		return nil
	}
	var own struct {
		Conditions []struct{ Reason, Message string } `json:"conditions"`
	}
	_ = json.Unmarshal(status.ProviderStatus.Raw, &own) // providers differ; take what fits
	for _, c := range own.Conditions {
		if namesFailure(c.Reason) && c.Message != "" {
			return &facts.Complaint{Source: "its providerStatus", Message: c.Message, Creating: true}
		}
	}
	return nil
}
