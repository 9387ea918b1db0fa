package follow

import (
	"context"
	"errors"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/run/recorder"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const (
	// leastChance is what a controller gets even with --force-after 0, since timestamps have whole seconds.
	leastChance = 2 * time.Second
	// coreChance is what Cluster API's controller gets to finish once the InfraMachine is out of its way.
	coreChance = 30 * time.Second
)

// forcing is how far a forced removal has come.
type forcing int

const (
	notForced forcing = iota
	// underWay has been decided on, and only its writes remain.
	underWay
	// finalizersRemoved gives the controller its chance to do what is left.
	finalizersRemoved
)

// Forcer records a stuck Machine's instance, and removes its finalizers.
type Forcer struct {
	// Intent has the Machine as its only target.
	Intent   model.Intent
	Judge    *judge.Judge
	Reader   observe.Reader
	Writer   *write.Writer
	Report   *progress.Reporter
	Recorder *recorder.Recorder
	// ActedAt is when the controller was last given something new to act on, by the server's clock.
	ActedAt time.Time

	state     forcing
	forced    bool
	explained bool
}

// Forced is true once a finalizer was removed. It is false of a nil Forcer.
func (f *Forcer) Forced() bool { return f != nil && f.forced }

func (f *Forcer) due(s *facts.Snapshot, p facts.Progress) bool {
	patience := max(f.Intent.ForceAfter, leastChance)
	switch {
	case f.state == underWay, f.state == notForced && p.Halted:
		return true
	case f.state == finalizersRemoved:
		patience = max(patience, coreChance)
	}
	return s.Time.Sub(p.Since) >= patience && s.Time.Sub(f.ActedAt) >= patience
}

// ForcedIn is how much longer a deleting Machine has to make no progress before it is forced.
func ForcedIn(s *facts.Snapshot, m *facts.Machine, after time.Duration) *time.Duration {
	p := preflight.Progress(s, m)
	if p.Halted {
		return new(time.Duration(0))
	}
	return new(max(after-s.Time.Sub(p.Since), 0))
}

// explainWait says once why nothing is forced yet.
func (f *Forcer) explainWait() {
	if f.explained || f.state != notForced || f.Intent.ForceAfter <= leastChance {
		return
	}
	f.explained = true
	f.Report.Note("Forcing waits for %s without progress. --force-after sets that.", text.Duration(f.Intent.ForceAfter))
}

// force judges afresh, and again after each conflict.
func (f *Forcer) force(ctx context.Context) error {
	err := write.Retry(ctx, func() error { return f.attempt(ctx) })
	if errors.Is(err, write.ErrGone) {
		f.state = finalizersRemoved
		f.Report.Remark("it went just as it was to be forced, so its record is kept until the instance is verified")
		return nil
	}
	return err
}

func (f *Forcer) attempt(ctx context.Context) error {
	reading, err := f.Judge.Read(ctx, f.Reader, f.Intent)
	if err != nil {
		return err
	}
	m := reading.Machine(f.Intent.Targets[0])
	p := preflight.Progress(reading.Snapshot, m)
	if m == nil || m.Deletion == nil || !f.due(reading.Snapshot, p) {
		return nil
	}
	for _, finding := range preflight.Run(reading.Snapshot, f.Intent) {
		if finding.Check == checkid.ForceUnsafe && !f.Judge.Accepts(finding) {
			refusal := ending.RefusedBy([]model.Finding{finding})
			refusal.Findings = []model.Finding{finding, p.Cause}
			f.Report.Remark("%s", f.Report.Position)
			return refusal
		}
	}
	// Once the InfraMachine is gone, the earlier record knows more than the Machine does.
	if f.Recorder.Orphan == nil || m.Infra != nil || !m.API.MayLeaveNode {
		if err := f.Recorder.Record(ctx, m, "forced: "+text.Clip(p.Why)); err != nil {
			return err
		}
	}
	for _, other := range reading.Machines {
		if other != m && f.Recorder.Orphan != nil && provider.Same(other.Instance, m.Instance) {
			f.Recorder.Orphan.Withheld = "Machine " + other.Path() + " claims it"
		}
	}
	return f.removeFinalizers(ctx, reading, m, p)
}

// removeFinalizers frees the InfraMachine first. If that is all the controller waits for, it finishes the rest itself.
func (f *Forcer) removeFinalizers(ctx context.Context, reading observe.Reading, m *facts.Machine, p facts.Progress) error {
	if m.Infra != nil {
		if err := f.freeInfra(ctx, reading, m); err != nil && !errors.Is(err, write.ErrGone) {
			return err
		}
		if p.Stage == facts.StageInstance && !p.Halted {
			f.state, f.ActedAt = finalizersRemoved, reading.Time
			return nil
		}
	}
	err := f.strip(ctx, reading, kube.MachineObject(m))
	if err == nil {
		f.state, f.ActedAt = finalizersRemoved, reading.Time
	}
	return err
}

func (f *Forcer) freeInfra(ctx context.Context, reading observe.Reading, m *facts.Machine) error {
	if m.Infra.DeletedAt.IsZero() {
		// Deleting it first keeps its provider from putting the finalizer back.
		if err := f.Writer.Send(ctx, f.Judge.Basis(reading), write.DeleteInfra(m)); err != nil {
			return err
		}
		f.state = underWay // our own deletion must not count as progress
	}
	return f.strip(ctx, reading, kube.InfraObject(m.Infra))
}

func (f *Forcer) strip(ctx context.Context, reading observe.Reading, object kube.Object) error {
	err := f.Writer.Send(ctx, f.Judge.Basis(reading), write.RemoveFinalizers(f.Intent.Targets[0], object))
	if err == nil {
		f.forced = true
		f.Report.Done("Removed the finalizers of %s %s", object.Kind, object.Name)
	}
	return err
}
