// Package pending judges the record of a deletion whose end nobody has seen.
package pending

import (
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Heir returns the Machine that a move or a restore has made anew for the same instance, or nil.
func Heir(s *facts.Snapshot, machine model.Ref, providerID string) *facts.Machine {
	for _, m := range s.Machines {
		if m.Name == machine.Name && m.UID != machine.UID && providerID != "" && m.Instance.ProviderID == providerID {
			return m
		}
	}
	return nil
}

// Dormant is true of a pending record whose Machine is still there, so that its instance is no orphan.
func Dormant(r model.Record, s *facts.Snapshot) bool {
	if r.State != model.StatePending {
		return false
	}
	return s.Machine(r.Machine) != nil || Heir(s, r.Machine, r.ProviderID) != nil
}

// Unsettled is true of a pending record whose Machine is seen to be gone from this snapshot.
func Unsettled(r model.Record, s *facts.Snapshot) bool {
	listed := r.Machine.Namespace == s.Namespace && record.Of(r, s.Cluster) && s.Unread(facts.EvidenceMachines, "") == ""
	return r.State == model.StatePending && listed && !Dormant(r, s)
}

// AwaitsLog is true of a record that the controller's log could settle. Cluster API's controller does not terminate anything itself.
func AwaitsLog(r model.Record, s *facts.Snapshot) bool {
	return Unsettled(r, s) && api.Of(r.Machine.APIGroup).Proof == api.ControllerLog
}

// Review gives an unsettled record the state that the cluster shows: terminated, an orphan, or still pending.
func Review(r model.Record, s *facts.Snapshot) model.Record {
	if !Unsettled(r, s) {
		return r
	}
	trouble := ctrllog.Latest(s.Controller.Log, r.Machine.Name, r.RecordedAt, ctrllog.DeleteFailed, ctrllog.ExistsFailed, ctrllog.Terminating)
	switch {
	case r.Astray != "":
		return orphaned(r, r.Astray)
	case leftItsNode(r, s):
		return orphaned(r, "its Machine is gone, and Node "+r.Node+" is not")
	case loggedTermination(r, s):
		r.State = model.StateTerminated
	case r.Doubt != "":
		return orphaned(r, r.Doubt)
	case trouble != nil:
		return orphaned(r, "its Machine went before the controller had seen the instance go")
	}
	return r
}

func orphaned(r model.Record, reason string) model.Record {
	r.State, r.Reason = model.StateRecorded, reason
	return r
}

// leftItsNode wants a live kubelet on Cluster API, where a finished deletion may leave its Node. A bare-metal host rejoins as it was.
func leftItsNode(r model.Record, s *facts.Snapshot) bool {
	node := s.Nodes[r.Node]
	if node == nil || node.DeletionTimestamp != nil || r.ProviderID == "" || node.Spec.ProviderID != r.ProviderID {
		return false
	}
	reused := slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return m.Node == r.Node || m.Instance.ProviderID == r.ProviderID })
	merelyLeft := api.Of(r.Machine.APIGroup).MayLeaveNode && !nodes.Ready(node)
	return !reused && !merelyLeft
}

// loggedTermination does not take a namesake's end for this Machine's.
func loggedTermination(r model.Record, s *facts.Snapshot) bool {
	end := ctrllog.Termination(s.Controller.Log, r.Machine.Name, r.RecordedAt)
	if end == nil || !AwaitsLog(r, s) {
		return false
	}
	created := ctrllog.Latest(s.Controller.Log, r.Machine.Name, r.RecordedAt.Add(time.Second), ctrllog.Creating)
	return created == nil || created.Time.After(end.Time)
}
