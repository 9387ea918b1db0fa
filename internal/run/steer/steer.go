// Package steer keeps pods off the nodes that a run is about to remove, and gives back those that it spares.
package steer

import (
	"context"
	"crypto/rand"
	"errors"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
)

const (
	life       = time.Minute
	renewEvery = 20 * time.Second
)

// steerer marks Nodes for one run. Any goroutine may use it.
type steerer struct {
	client *kube.Client
	run    string

	mu     sync.Mutex
	writer *write.Writer
	// marked holds the Nodes that may bear this run's mark, in the order in which they are to go.
	marked []string
}

// newSteerer takes the way to the cluster of the Nodes.
func newSteerer(gate *write.Gate, client *kube.Client, report *progress.Reporter) *steerer {
	return &steerer{client: client, run: rand.Text(), writer: gate.Writer(client, report)}
}

// Avoid has the scheduler prefer other nodes to these.
func (s *steerer) Avoid(ctx context.Context, names []string) error {
	for _, name := range names {
		if err := s.mark(ctx, name, false); err != nil {
			return err
		}
	}
	return nil
}

// Cordon closes a node. A cordon that was there already stays someone else's.
func (s *steerer) Cordon(ctx context.Context, name string) error { return s.mark(ctx, name, true) }

func (s *steerer) mark(ctx context.Context, name string, cordon bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !slices.Contains(s.marked, name) {
		s.marked = append(s.marked, name)
	}
	return s.change(ctx, name, func(node *corev1.Node, old *record.Steering) write.Annotations {
		if !slices.ContainsFunc(node.Spec.Taints, record.IsLeavingTaint) {
			node.Spec.Taints = append(node.Spec.Taints, record.LeavingTaint)
		}
		cordonedBefore := old != nil && old.Cordoned
		cordonsNow := cordon && !node.Spec.Unschedulable
		node.Spec.Unschedulable = node.Spec.Unschedulable || cordon
		return s.annotation(cordonedBefore || cordonsNow)
	})
}

func (s *steerer) annotation(cordoned bool) write.Annotations {
	steering := record.Steering{Run: s.run, Until: s.client.Now().Add(life).UTC(), Cordoned: cordoned}
	return write.Annotations{record.SteeringKey: new(steering.Encode())}
}

// KeepAlive shows that the run lives, on the Node that is to go last, until ctx ends.
func (s *steerer) KeepAlive(ctx context.Context) {
	for kube.Sleep(ctx, renewEvery) {
		s.renew(ctx)
	}
}

// renew may fail: another run may then take the marks back, which costs a pod a second move at worst.
func (s *steerer) renew(ctx context.Context) {
	s.mu.Lock()
	defer s.mu.Unlock()
	renewed := false
	for i := len(s.marked) - 1; i >= 0 && !renewed; i-- {
		_ = s.change(ctx, s.marked[i], func(_ *corev1.Node, old *record.Steering) write.Annotations {
			renewed = old != nil && old.Run == s.run
			if !renewed {
				return nil
			}
			return s.annotation(old.Cordoned)
		})
	}
}

// Idle is true while the run has marked no Node.
func (s *steerer) Idle() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return len(s.marked) == 0
}

// Owns is true of a Node that bears this run's mark.
func (s *steerer) Owns(node *corev1.Node) bool {
	steering := record.SteeringOf(node)
	return steering != nil && steering.Run == s.run
}

// Release takes the taint and the cordon off a Node, unless another run has marked it since it was seen.
func (s *steerer) Release(ctx context.Context, seen *corev1.Node) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	mark := record.SteeringOf(seen)
	if mark == nil {
		return nil
	}
	return s.change(ctx, seen.Name, func(node *corev1.Node, old *record.Steering) write.Annotations {
		if old == nil || old.Run != mark.Run {
			return nil
		}
		node.Spec.Taints = slices.DeleteFunc(node.Spec.Taints, record.IsLeavingTaint)
		node.Spec.Unschedulable = node.Spec.Unschedulable && !old.Cordoned
		return write.Annotations{record.SteeringKey: nil}
	})
}

// change edits a Node as it is now. The edit returns nil to leave it alone. A Node that is gone needs no change.
func (s *steerer) change(ctx context.Context, name string, edit func(*corev1.Node, *record.Steering) write.Annotations) error {
	return write.Retry(ctx, func() error {
		evidence := write.Basis{Since: time.Now()}
		node := &corev1.Node{}
		err := s.client.Get(ctx, kube.Nodes, "", name, node)
		if apierrors.IsNotFound(err) {
			return nil
		}
		if err != nil {
			return kube.Explain(err, "get", kube.Nodes.String(), "")
		}
		annotations := edit(node, record.SteeringOf(node))
		if annotations == nil {
			return nil
		}
		if err := s.writer.Send(ctx, evidence, write.Schedule(node, annotations)); !errors.Is(err, write.ErrGone) {
			return err
		}
		return nil
	})
}
