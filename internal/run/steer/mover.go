package steer

import (
	"context"
	"errors"
	"fmt"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain/move"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const lookEvery = 500 * time.Millisecond

// Mover restarts Deployments, so that their pods start on other nodes. Use it from one goroutine.
type Mover struct {
	Client *kube.Client
	Writer *write.Writer
	Report *progress.Reporter

	// restarts outlast an attempt, so that a later one can still take them back.
	restarts map[model.Ref]restart
}

// restart is the stamp that a Deployment's template was given, and the annotations that it had before.
type restart struct {
	at     string
	before write.Annotations
}

// Move restarts them all, and waits until each has rolled out. If one fails, the restarts that are not done are taken back.
// The moves must come of the evidence, and their node must be cordoned.
func (m *Mover) Move(ctx context.Context, evidence write.Basis, moves []move.Move) error {
	err := m.restart(ctx, evidence, moves)
	for err == nil && len(moves) > 0 {
		if err = m.await(ctx, moves[0]); err == nil {
			moves = moves[1:]
		}
	}
	if err != nil && !errors.Is(err, write.ErrStale) { // the next attempt finds those that are under way
		m.takeBack(ctx, moves)
	}
	return err
}

func (m *Mover) restart(ctx context.Context, evidence write.Basis, moves []move.Move) error {
	at := m.Client.Now().UTC().Format(time.RFC3339Nano)
	for _, planned := range moves {
		if planned.UnderWay {
			continue
		}
		m.remember(planned, at)
		stamp := write.Each([]string{record.KubectlRestartedAtKey, record.RestartedAtKey}, &at)
		change := write.Restart(kube.DeploymentObject(planned.Deployment), stamp)
		if err := m.Writer.Send(ctx, evidence, change); err != nil && !errors.Is(err, write.ErrGone) {
			return err
		}
	}
	return nil
}

func (m *Mover) remember(planned move.Move, at string) {
	before := write.Annotations{record.KubectlRestartedAtKey: nil, record.RestartedAtKey: nil}
	for key := range before {
		if value, had := planned.Deployment.Spec.Template.Annotations[key]; had {
			before[key] = &value
		}
	}
	if m.restarts == nil {
		m.restarts = map[model.Ref]restart{}
	}
	m.restarts[planned.Ref] = restart{at, before}
}

// current is nil if the Deployment is gone.
func (m *Mover) current(ctx context.Context, ref model.Ref) (*appsv1.Deployment, error) {
	d := &appsv1.Deployment{}
	err := kube.Persist(ctx, m.Report, func() error { return m.Client.Get(ctx, kube.Deployments, ref.Namespace, ref.Name, d) })
	recreated := err == nil && string(d.UID) != ref.UID
	if apierrors.IsNotFound(err) || recreated {
		return nil, nil
	}
	return d, kube.Explain(err, "get", kube.Deployments.String(), ref.Namespace)
}

func (m *Mover) await(ctx context.Context, planned move.Move) error {
	name := planned.Ref.Path()
	m.Report.Step("Moving Deployment %s", name)
	shown := ""
	for {
		d, err := m.current(ctx, planned.Ref)
		if err != nil || d == nil {
			return err
		}
		if move.RolledOut(d) {
			m.Report.Done("Deployment %s is ready on other nodes", name)
			return nil
		}
		waiting, failed := m.diagnose(ctx, d)
		if failed {
			return fmt.Errorf("the restart of Deployment %s failed: %s", name, waiting)
		}
		if waiting != shown {
			shown = waiting
			m.Report.Emit(model.Event{Kind: model.EventWaiting, Message: waiting})
		}
		if !kube.Sleep(ctx, lookEvery) {
			return fmt.Errorf("%w during the restart of Deployment %s (%s)", ctx.Err(), name, waiting)
		}
	}
}

// diagnose says what a rollout waits for, and whether time will not mend that.
func (m *Mover) diagnose(ctx context.Context, d *appsv1.Deployment) (waiting string, failed bool) {
	waiting = "its new pods have yet to become available"
	query := kube.Query{Resource: kube.Pods, Namespace: d.Namespace, Labels: drain.Selector(d.Spec.Selector).String()}
	pods, _ := m.Client.List(ctx, query) // they only explain
	for _, object := range pods.Items {
		pod, isPod := object.(*corev1.Pod)
		switch {
		case !isPod || !drain.Live(pod) || drain.Ready(pod):
		case pod.Spec.NodeName == "":
			waiting = "pod " + pod.Name + " has no node yet"
		case drain.Failing(pod, m.Client.Now()):
			return "pod " + pod.Name + " does not start", true
		default:
			waiting = "pod " + pod.Name + " is not ready yet"
		}
	}
	for _, c := range d.Status.Conditions {
		if c.Type == appsv1.DeploymentReplicaFailure && c.Status == corev1.ConditionTrue {
			waiting = text.Clip(c.Message)
		}
		overdue := c.Type == appsv1.DeploymentProgressing && c.Status == corev1.ConditionFalse
		gaveUp := overdue && d.Status.ObservedGeneration >= d.Generation
		failed = failed || d.Spec.Paused || gaveUp
	}
	return waiting, failed
}

// takeBack gives each template its old annotations, so that the Deployment returns to the pods that still run.
func (m *Mover) takeBack(ctx context.Context, moves []move.Move) {
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	for _, planned := range moves {
		ours, known := m.restarts[planned.Ref]
		err := write.Retry(ctx, func() error {
			evidence := write.Basis{Since: time.Now()}
			d, err := m.current(ctx, planned.Ref)
			if err != nil || d == nil || !known || d.Spec.Template.Annotations[record.KubectlRestartedAtKey] != ours.at || move.RolledOut(d) {
				return err
			}
			return m.Writer.Send(ctx, evidence, write.Restart(kube.DeploymentObject(d), ours.before))
		})
		inherited := planned.UnderWay && !known
		if err != nil || inherited {
			m.Report.Remark("Deployment %s may be left in the middle of its restart", planned.Ref.Path())
		}
	}
}
