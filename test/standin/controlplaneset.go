package standin

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	cpmsv1 "github.com/openshift/api/machine/v1"
	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	"k8s.io/utils/ptr"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// patientErrors is how many passes fail in a row before the set says so.
const patientErrors = 15

// ControlPlaneSet follows the ControlPlaneMachineSet operator 4.21, with indexes that come from names alone.
type ControlPlaneSet struct {
	Client client.Client
	// Direct is asked before a Machine is created, since a cache may lack the last one.
	Direct client.Reader

	failures int
}

// placed is a master as the set sees it.
type placed struct {
	*machinev1.Machine
	ready, outdated bool
}

func (m placed) deleting() bool { return m.DeletionTimestamp != nil }
func (m placed) leaving() bool  { return m.outdated || m.deleting() }
func (m placed) updated() bool  { return m.ready && !m.outdated }
func (m placed) pending() bool  { return !m.ready && !m.leaving() }

func among(index []placed, wanted func(placed) bool) []placed {
	return slices.DeleteFunc(slices.Clone(index), func(m placed) bool { return !wanted(m) })
}

// Sync makes one pass.
func (o *ControlPlaneSet) Sync(ctx context.Context) error {
	var set cpmsv1.ControlPlaneMachineSet
	if err := o.Client.Get(ctx, client.ObjectKey{Namespace: MachineNamespace, Name: "cluster"}, &set); err != nil {
		return client.IgnoreNotFound(err)
	}
	conditions := &set.Status.Conditions
	failure := metav1.Condition{Type: "Error", Status: metav1.ConditionFalse, Reason: "AsExpected"}
	before := slices.Clone(*conditions)
	err := o.reconcile(ctx, &set)
	if o.failures++; err == nil {
		o.failures = 0
	} else if o.failures >= patientErrors {
		failure.Status, failure.Reason = metav1.ConditionTrue, "ContinuousErrors"
		failure.Message = fmt.Sprintf("the same error more than %d times in a row: %v", patientErrors, err)
	}
	meta.SetStatusCondition(conditions, failure)
	if slices.Equal(before, *conditions) {
		return err
	}
	return errors.Join(err, o.Client.Status().Update(ctx, &set))
}

func (o *ControlPlaneSet) reconcile(ctx context.Context, set *cpmsv1.ControlPlaneMachineSet) error {
	indexes, strays, err := placeMasters(ctx, o.Client, set)
	if err != nil {
		return err
	}
	degraded := metav1.Condition{Type: "Degraded", Status: metav1.ConditionTrue}
	if degraded.Reason, degraded.Message = whyDegraded(set, indexes, strays); degraded.Reason == "" {
		degraded.Status, degraded.Reason = metav1.ConditionFalse, "AsExpected"
	}
	meta.SetStatusCondition(&set.Status.Conditions, degraded)
	if degraded.Status == metav1.ConditionTrue || set.Spec.State != cpmsv1.ControlPlaneMachineSetStateActive {
		return nil
	}
	var errs []error
	for number, index := range indexes {
		errs = append(errs, o.adopt(ctx, set, index))
		if old := replaced(set, index); old != nil {
			errs = append(errs, o.Client.Delete(ctx, old))
		}
		if needsMachine(set, indexes, number) {
			errs = append(errs, o.create(ctx, set, number))
		}
	}
	return errors.Join(errs...)
}

// placeMasters also counts the Nodes that no Machine names. It fails, as a whole, over one Machine whose Node is gone.
func placeMasters(ctx context.Context, c client.Reader, set *cpmsv1.ControlPlaneMachineSet) (indexes [][]placed, strays int, err error) {
	masters, err := listMasters(ctx, c)
	if err != nil {
		return nil, 0, err
	}
	nodes, err := listMasterNodes(ctx, c)
	if err != nil {
		return nil, 0, err
	}
	slices.SortFunc(masters, func(a, b machinev1.Machine) int { return a.CreationTimestamp.Compare(b.CreationTimestamp.Time) })
	indexes, strays = make([][]placed, *set.Spec.Replicas), len(nodes)
	template := set.Spec.Template.OpenShiftMachineV1Beta1Machine.Spec.ProviderSpec.Value
	for _, machine := range masters {
		number, err := strconv.Atoi(machine.Name[strings.LastIndex(machine.Name, "-")+1:])
		if err != nil || number >= len(indexes) {
			return nil, 0, fmt.Errorf("could not determine machine index of %s", machine.Name)
		}
		spec := machine.Spec.ProviderSpec.Value
		m := placed{Machine: &machine, outdated: spec == nil || !bytes.Equal(spec.Raw, template.Raw)}
		if ref := m.Status.NodeRef; ref != nil {
			i := slices.IndexFunc(nodes, func(node corev1.Node) bool { return node.Name == ref.Name })
			if i < 0 {
				return nil, 0, fmt.Errorf("could not generate machine info for machine %s: failed to get Node %q: Node %[2]q not found", m.Name, ref.Name)
			}
			phase := ptr.Deref(m.Status.Phase, "")
			m.ready = NodeReady(&nodes[i]) && (phase == machinev1.PhaseRunning || phase == machinev1.PhaseDeleting)
			strays--
		}
		indexes[number] = append(indexes[number], m)
	}
	return indexes, strays, nil
}

func whyDegraded(set *cpmsv1.ControlPlaneMachineSet, indexes [][]placed, strays int) (reason, message string) {
	if strays > 0 {
		return "UnmanagedNodes", fmt.Sprintf("Found %d unmanaged node(s)", strays)
	}
	for number, index := range indexes {
		if updated := len(among(index, placed.updated)); updated > 1 && set.Spec.Strategy.Type == cpmsv1.OnDelete {
			return "ExcessUpdatedReplicas", fmt.Sprintf("Observed %d updated machine(s) in excess for index %d", updated-1, number)
		}
		failed := among(index, func(m placed) bool { return m.pending() && m.Status.ErrorMessage != nil })
		if len(failed) > 0 && slices.ContainsFunc(index, placed.leaving) {
			return "FailedReplacement", fmt.Sprintf("Observed %d replacement machine(s) in error state", len(failed))
		}
	}
	return "", ""
}

// replaced is the Machine of an index that a rolling update deletes now, or nil.
func replaced(set *cpmsv1.ControlPlaneMachineSet, index []placed) *machinev1.Machine {
	if set.Spec.Strategy.Type == cpmsv1.OnDelete || len(index) < 2 {
		return nil
	}
	leaving, updated := among(index, placed.leaving), among(index, placed.updated)
	unready := among(leaving, func(m placed) bool { return !m.ready })
	var old placed
	switch {
	case len(updated) > 1:
		old = updated[0]
	case len(unready) > 0:
		old = unready[0]
	case len(leaving) > 0 && len(updated) > 0:
		old = leaving[0]
	}
	if old.Machine == nil || old.deleting() {
		return nil
	}
	return old.Machine
}

func needsMachine(set *cpmsv1.ControlPlaneMachineSet, indexes [][]placed, number int) bool {
	index := indexes[number]
	if set.Spec.Strategy.Type == cpmsv1.OnDelete {
		return len(index) == 0 || len(index) == 1 && index[0].deleting()
	}
	surged := len(slices.Concat(indexes...)) > len(indexes)
	return !surged && len(among(index, placed.leaving)) == len(index)
}

func ownerRef(set *cpmsv1.ControlPlaneMachineSet) []metav1.OwnerReference {
	return []metav1.OwnerReference{*metav1.NewControllerRef(set, cpmsv1.GroupVersion.WithKind("ControlPlaneMachineSet"))}
}

func (o *ControlPlaneSet) adopt(ctx context.Context, set *cpmsv1.ControlPlaneMachineSet, index []placed) error {
	var errs []error
	for _, m := range index {
		if len(m.OwnerReferences) == 0 {
			m.OwnerReferences = ownerRef(set)
			errs = append(errs, o.Client.Update(ctx, m.Machine))
		}
	}
	return errors.Join(errs...)
}

func (o *ControlPlaneSet) create(ctx context.Context, set *cpmsv1.ControlPlaneMachineSet, number int) error {
	indexes, _, err := placeMasters(ctx, o.Direct, set)
	if err != nil || !needsMachine(set, indexes, number) {
		return err
	}
	template := set.Spec.Template.OpenShiftMachineV1Beta1Machine
	name := fmt.Sprintf("%s-master-%s-%d", template.ObjectMeta.Labels[machinev1.MachineClusterIDLabel], rand.String(5), number)
	successor := &machinev1.Machine{Spec: template.Spec}
	successor.ObjectMeta = metav1.ObjectMeta{Namespace: set.Namespace, Name: name, Labels: template.ObjectMeta.Labels, OwnerReferences: ownerRef(set)}
	return o.Client.Create(ctx, successor)
}
