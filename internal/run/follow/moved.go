package follow

import (
	"context"
	"errors"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/pending"
)

// deleteForMove is on the objects that clusterctl removes once it has copied them to another management cluster.
const deleteForMove = "clusterctl.cluster.x-k8s.io/delete-for-move"

// moved is an error for a Machine that is gone because it was moved or restored, so that its instance runs on under another object.
func (f *Follower) moved(ctx context.Context, s *facts.Snapshot) error {
	m := f.tracker.machine
	if pending.Heir(s, m.Ref, m.Instance.ProviderID) != nil {
		f.Recorder.TakeBack(ctx, m)
		return errors.New("it was not deleted: a move or a restore has made it anew, on the same instance; run the command again")
	}
	_, annotated := m.Annotations[deleteForMove]
	clusterLeft := s.Cluster.ClusterID != f.Recorder.Cluster.ClusterID && s.Unread(facts.EvidenceReferences, "") == ""
	moving := s.Paused || clusterLeft
	vanished := m.Deletion == nil && !m.API.OwnCluster && moving
	if !annotated && !vanished {
		return nil
	}
	if err := f.Recorder.Ahead(ctx, m); err != nil {
		return err
	}
	return errors.New("it is gone from here, as after clusterctl move, and its instance may still run; look for it in the other management cluster")
}
