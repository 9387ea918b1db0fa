// Package follow watches one deletion to its end, proves that its instance is gone or else records it, and forces it if asked.
package follow

import (
	"context"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const (
	// A stage that has lasted explainAfter gets the extra evidence; by tellAfter that has arrived.
	explainAfter = 1500 * time.Millisecond
	tellAfter    = 2 * time.Second
)

// Follower follows one Machine. Set the exported fields, and call Follow once.
type Follower struct {
	// Intent has the Machine as its only target.
	Intent   model.Intent
	Reader   observe.Reader
	Client   *kube.Client
	Report   *progress.Reporter
	Recorder *recorder.Recorder
	// Forcer is nil unless the deletion may be forced.
	Forcer *Forcer
	// Seen, if set, hears of each snapshot while the Machine is deleting.
	Seen func(*facts.Snapshot)

	lastSeen  *facts.Snapshot
	tracker   *tracker
	steps     *steps
	announcer announcer
	// settled is true once the instance's end has been judged.
	settled bool
}

// Began is true once Follow has been called, which accounts for the instance however it ends.
func (f *Follower) Began() bool { return f.tracker != nil }

// Cause is what held the deletion when it was last seen; nil before it has begun and once it has ended.
func (f *Follower) Cause() *model.Finding {
	if f.tracker == nil || f.tracker.gone || f.tracker.progress.Cause.Check == "" {
		return nil
	}
	return new(f.advised(f.tracker.progress.Cause))
}

// advised words a cause's remedies as this run's plan does, so that a forced run does not offer forcing.
func (f *Follower) advised(cause model.Finding) model.Finding {
	if f.Forcer == nil {
		return cause
	}
	for _, finding := range preflight.Run(f.lastSeen, f.Intent) {
		if finding.Check == cause.Check && finding.Object == cause.Object && finding.Unread == "" {
			cause.Remedy = finding.Remedy
		}
	}
	return cause
}

// Follow returns once the Machine is gone. m is as it was last seen, and view was read for the Intent.
func (f *Follower) Follow(ctx context.Context, m *facts.Machine, view *cluster.View) error {
	watch := f.Reader.Watch(ctx, view)
	defer watch.Stop()
	f.tracker = &tracker{machine: m, infra: m.Infra}
	f.steps = newSteps(f.Report, view.Snapshot(), m, f.Intent)
	f.announcer = announcer{report: f.Report}
	for {
		s := view.Snapshot()
		f.lastSeen = s
		f.tracker.see(s)
		if err := f.account(ctx, s, view); err != nil {
			return err
		}
		if f.tracker.gone {
			f.steps.end(f.Recorder.Orphan == nil)
			return nil
		}
		if f.tracker.machine.Deletion != nil {
			if err := f.attend(ctx, s, view, watch); err != nil {
				return err
			}
		}
		if err := watch.Next(ctx); err != nil {
			return err
		}
	}
}

// account keeps the instance on record until its end is proven.
func (f *Follower) account(ctx context.Context, s *facts.Snapshot, view *cluster.View) error {
	if f.settled {
		return nil
	}
	if f.tracker.gone {
		if err := f.moved(ctx, s); err != nil {
			return err
		}
	}
	switch {
	case f.tracker.pastInstance():
		return f.settleInstance(ctx, view)
	case f.Recorder.Orphan == nil:
		return f.Recorder.Track(ctx, f.tracker.machine, f.tracker.trouble())
	}
	return nil
}

// attend shows where the deletion stands, and ends or forces one that does not move.
func (f *Follower) attend(ctx context.Context, s *facts.Snapshot, view *cluster.View, watch *observe.Watch) error {
	p := f.tracker.progress
	f.steps.advance(s, f.tracker.machine, p, f.Recorder.Orphan == nil)
	if f.Seen != nil {
		f.Seen(s)
	}
	if p.Halted && f.Forcer == nil && f.stillHalted(ctx) {
		return ending.Pending("the controller will not finish this deletion")
	}
	if f.Forcer != nil && f.Forcer.due(s, p) {
		if err := f.Forcer.force(ctx); err != nil {
			return err
		}
	}
	waited := time.Since(f.steps.entered)
	loss := watch.Loss()
	if loss != nil {
		p.Why = describeLoss(loss) + ". Last seen: " + p.Why
	}
	aboutToGo := p.Halted && f.Forcer.Forced()
	if waited >= tellAfter && !aboutToGo {
		f.tell(p)
	}
	if waited >= explainAfter && loss == nil {
		view.Explain(ctx)
	}
	return nil
}

func (f *Follower) tell(p facts.Progress) {
	now := time.Now()
	if !f.announcer.isNews(p, now) {
		return
	}
	if f.Forcer != nil {
		f.Forcer.explainWait()
	}
	p.Cause = f.advised(p.Cause)
	f.announcer.announce(p, now)
}

func describeLoss(loss error) string {
	if kube.Transient(loss) {
		return "Still reconnecting"
	}
	return "Cannot watch (" + kube.Cause(loss) + ")"
}

// stillHalted reads afresh, since not all of a view's evidence is watched from the start.
func (f *Follower) stillHalted(ctx context.Context) bool {
	reading, err := f.Reader.Read(ctx, f.Intent)
	return err == nil && preflight.Progress(reading.Snapshot, reading.Machine(f.tracker.machine.Ref)).Halted
}
