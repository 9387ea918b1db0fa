// Package judge holds a running operation to the plan that was confirmed.
package judge

import (
	"context"
	"sync"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// maxReads gives evidence that has become unreadable a moment to come back.
const maxReads = 3

// Judge knows what the user has been shown, and has let pass. Any goroutine may use it.
type Judge struct {
	planned *facts.Snapshot
	ignores func(model.Finding) bool

	mu       sync.Mutex
	accepted map[cost]bool
	// waitingSince holds when each Machine began to wait for workloads to recover.
	waitingSince map[model.Ref]time.Time
}

// New takes the plan and its evidence. ignores is true of a finding that the user has named as known.
func New(plan model.Plan, planned *facts.Snapshot, ignores func(model.Finding) bool) *Judge {
	j := &Judge{planned: planned, ignores: ignores, accepted: map[cost]bool{}, waitingSince: map[model.Ref]time.Time{}}
	j.accept(planned, plan.Intent, plan.Findings)
	return j
}

// NewGaps returns the evidence that the plan had and that is now unreadable, if it could have raised an error.
func (j *Judge) NewGaps(s *facts.Snapshot) []facts.Gap {
	var gaps []facts.Gap
	for _, gap := range s.Gaps {
		if !gap.Advisory && j.planned.Unread(gap.Evidence, "") == "" {
			gaps = append(gaps, gap)
		}
	}
	return gaps
}

// Blind is true if evidence that tells whether the control plane is whole has become unreadable.
func (j *Judge) Blind(s *facts.Snapshot) (reason string, blind bool) {
	if gaps := j.NewGaps(s); len(gaps) > 0 {
		return gaps[0].Reason, true
	}
	reason = s.Unread(facts.EvidenceAPIServers, "")
	return reason, reason != "" && j.planned.Unread(facts.EvidenceAPIServers, "") == ""
}

// Basis is a reading as the basis of a write that needs all that the plan had, and these kinds in any case.
func (j *Judge) Basis(reading observe.Reading, needs ...facts.Evidence) write.Basis {
	evidence := reading.Basis(needs...)
	evidence.Gaps = append(evidence.Gaps, j.NewGaps(reading.Snapshot)...)
	return evidence
}

// Read reads afresh, and again after a moment if evidence has become unreadable.
func (j *Judge) Read(ctx context.Context, reader observe.Reader, intent model.Intent) (observe.Reading, error) {
	for n := 1; ; n++ {
		reading, err := reader.Read(ctx, intent)
		if err != nil || n == maxReads || len(j.NewGaps(reading.Snapshot)) == 0 {
			return reading, err
		}
		if !kube.Sleep(ctx, time.Second) {
			return reading, ctx.Err()
		}
	}
}

// Changes is false of a Machine that is gone, or whose deletion is only to be watched.
func Changes(intent model.Intent, m *facts.Machine) bool {
	if m == nil {
		return false
	}
	startsSkipping := intent.SkipDrain && m.Drain.Skipped == ""
	return m.Deletion == nil || intent.Force || startsSkipping
}

// Stops is true if an error bears on what is to be written for a Machine. A master that is deleting may still get a successor.
func Stops(intent model.Intent, f model.Finding, m *facts.Machine) bool {
	return Changes(intent, m) || f.Check == checkid.MasterSuccessor || f.Check == checkid.APILoadBalancer
}

// Blocking returns the grave findings that bear on a Machine, and are not ignored.
func Blocking(intent model.Intent, findings []model.Finding, machine model.Ref) []model.Finding {
	var errs []model.Finding
	for _, f := range findings {
		if intent.Grave(f) && !f.Ignored && bearer(f, machine) == machine {
			errs = append(errs, f)
		}
	}
	return errs
}

// bearer is the Machine that a finding stops. A warning about something else, such as a set, stops any target.
func bearer(f model.Finding, target model.Ref) model.Ref {
	if f.Object.Kind != "Machine" && f.Severity != model.Error {
		return target
	}
	return f.Object
}

// Unchecked is a finding about evidence that could not be read.
func Unchecked(severity model.Severity, object model.Ref, message string) model.Finding {
	return model.Finding{
		Check: checkid.Unchecked, Severity: severity, Object: object, Message: message,
		Related: []model.Ref{}, Remedy: remedy.Of(),
	}
}
