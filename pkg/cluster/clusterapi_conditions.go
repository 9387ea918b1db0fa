package cluster

import (
	"cmp"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

var deletingStages = map[string]facts.Stage{
	clusterv1.MachineDeletingWaitingForPreDrainHookReason:           facts.StagePreDrainHook,
	clusterv1.MachineDeletingDrainingNodeReason:                     facts.StageDrain,
	clusterv1.MachineDeletingWaitingForVolumeDetachReason:           facts.StageVolumes,
	clusterv1.MachineDeletingWaitingForPreTerminateHookReason:       facts.StagePreTerminateHook,
	clusterv1.MachineDeletingWaitingForInfrastructureDeletionReason: facts.StageInstance,
	clusterv1.MachineDeletingWaitingForBootstrapDeletionReason:      facts.StageBootstrap,
	clusterv1.MachineDeletingDeletingNodeReason:                     facts.StageNode,
	clusterv1.MachineDeletingDeletionCompletedReason:                facts.StageNode,
}

var oldStages = []struct {
	condition string
	stage     facts.Stage
}{
	{string(clusterv1.PreDrainDeleteHookSucceededV1Beta1Condition), facts.StagePreDrainHook},
	{string(clusterv1.DrainingSucceededV1Beta1Condition), facts.StageDrain},
	{string(clusterv1.VolumeDetachSucceededV1Beta1Condition), facts.StageVolumes},
	{string(clusterv1.PreTerminateDeleteHookSucceededV1Beta1Condition), facts.StagePreTerminateHook},
}

func addClusterAPIStage(m *facts.Machine, machine *clusterv1.Machine) {
	d := m.Deletion
	addOldStage(d, machine)
	if c := meta.FindStatusCondition(machine.Status.Conditions, clusterv1.MachineDeletingCondition); c != nil && c.Status == metav1.ConditionTrue {
		d.Stage, d.Message = cmp.Or(deletingStages[c.Reason], d.Stage), c.Message
	}
	if started := machine.Status.Deletion; started != nil {
		noteProgress(d, started.NodeDrainStartTime, started.WaitForNodeVolumeDetachStartTime, started.WaitForPreTerminateHookStartTime)
	}
	// Each new word on the drain moves its condition's time, which is no progress.
	if started := machine.Status.Deletion; started != nil && d.Stage == facts.StageDrain && !started.NodeDrainStartTime.IsZero() {
		d.Since = started.NodeDrainStartTime.Time
	}
	if m.Infra != nil {
		noteProgress(d, metav1.NewTime(m.Infra.DeletedAt))
	}
	// Older controllers set no condition for a Machine that has no Node to drain.
	if m.Infra != nil && !m.Infra.DeletedAt.IsZero() && d.Stage == facts.StageAccepted && m.Node == "" {
		d.Stage = facts.StageInstance
	}
	if !slices.Contains(m.Finalizers, m.API.Finalizer) {
		d.Stage = facts.StageFinalizers
	}
}

// addOldStage goes by the newest condition, since every reconcile starts over and the later stages' conditions stay as they were.
func addOldStage(d *facts.Deletion, machine *clusterv1.Machine) {
	var newest time.Time
	for _, old := range oldStages {
		c := oldCondition(machine, old.condition)
		waits := c.Status == corev1.ConditionFalse
		passedAll := c.Status == corev1.ConditionTrue && old.stage == facts.StagePreTerminateHook
		showsStage := waits || passedAll
		if !showsStage || c.LastTransitionTime.Time.Before(newest) {
			continue
		}
		newest = c.LastTransitionTime.Time
		d.Stage, d.Message = old.stage, c.Message
		if passedAll {
			d.Stage, d.Message = facts.StageInstance, ""
		}
	}
	// Falling back to an earlier stage is no progress, so only the furthest condition's time counts.
	for _, old := range slices.Backward(oldStages) {
		if c := oldCondition(machine, old.condition); c.Status != "" {
			noteProgress(d, c.LastTransitionTime)
			return
		}
	}
}

//nolint:staticcheck // controllers before v1.9 write nothing else
func deprecated(machine *clusterv1.Machine) clusterv1.MachineV1Beta1DeprecatedStatus {
	if old := machine.Status.Deprecated; old != nil && old.V1Beta1 != nil {
		return *old.V1Beta1
	}
	return clusterv1.MachineV1Beta1DeprecatedStatus{}
}

//nolint:staticcheck // as above
func oldCondition(machine *clusterv1.Machine, kind string) clusterv1.Condition {
	for _, c := range deprecated(machine).Conditions {
		if string(c.Type) == kind {
			return c
		}
	}
	return clusterv1.Condition{}
}

// conditionOf has no status if neither version of the API holds it.
func conditionOf(machine *clusterv1.Machine, kind string) metav1.Condition {
	if c := meta.FindStatusCondition(machine.Status.Conditions, kind); c != nil {
		return *c
	}
	old := oldCondition(machine, kind)
	return metav1.Condition{
		Status: metav1.ConditionStatus(old.Status), Reason: old.Reason, Message: old.Message, LastTransitionTime: old.LastTransitionTime,
	}
}

// clusterAPIComplaint prefers the InfraMachine's own words to the Machine's copy of them.
func clusterAPIComplaint(m *facts.Machine, machine *clusterv1.Machine) *facts.Complaint {
	creating := !m.HasInstance()
	if infra := m.Infra; infra != nil && infra.Error != "" && infra.PausedBy == "" {
		return &facts.Complaint{Source: infra.Kind + " " + infra.Name, Message: infra.Error, Creating: creating}
	}
	const kind = clusterv1.MachineInfrastructureReadyCondition
	c := conditionOf(machine, kind)
	if c.Status == metav1.ConditionFalse && namesFailure(c.Reason) {
		return &facts.Complaint{Source: "its condition " + kind, Message: cmp.Or(c.Message, c.Reason), Creating: creating}
	}
	return nil
}
