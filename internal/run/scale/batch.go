package scale

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// clockSlack allows for timestamps in whole seconds, and for a clock that is a little off.
const clockSlack = 3 * time.Second

// Batch keeps the markers of all the Machines in one run, so that a resumed run neither forgets a Machine nor takes a successor for a target.
type Batch struct {
	Operation model.Operation
	// Selection is the run's selector; empty if it names its Machines.
	Selection string
	// Options are the flags that a run which resumes it should have too.
	Options []string
	// NoHeartbeat is set once the Nodes have turned out not to be markable.
	NoHeartbeat bool
	Reader      observe.Reader
	Writer      *write.Writer
}

// Entry is one Machine of a batch.
type Entry struct {
	Machine, Set model.Ref
	// Done is true once the operation on it has succeeded.
	Done bool
}

// Queue marks the Machines that have no marker yet. Those of the same batch get this run's options, and its reason if it has one.
func (b Batch) Queue(ctx context.Context, entries []Entry) error {
	return write.Retry(ctx, func() error {
		reading, err := b.Reader.Overview(ctx)
		if err != nil {
			return err
		}
		now := reading.Time.UTC()
		changes := map[model.Ref]write.Annotations{}
		for _, e := range entries {
			old := machineset.MarkerOf(reading.Set(e.Set), e.Machine)
			marker := record.Marker{
				Operation: b.Operation, Step: record.Queued, Machine: e.Machine, Set: sharedBy(reading.Set(e.Set)),
				Selection: b.Selection, Options: b.Options, NoHeartbeat: b.NoHeartbeat, At: now, Started: now, Requester: b.Writer.Requester(ctx),
			}
			if old != nil {
				marker = b.takenOver(*old, marker)
			}
			if old == nil && reading.Machine(e.Machine).Stands() || old != nil && marker.Encode() != old.Encode() {
				addChange(changes, e.Set, marker.Key(), new(marker.Encode()))
			}
		}
		return b.send(ctx, reading, changes)
	})
}

func (b Batch) takenOver(old, ours record.Marker) record.Marker {
	if old.Step == "" || old.Operation != b.Operation || old.Selection != b.Selection {
		return old
	}
	old.Options, old.NoHeartbeat = ours.Options, ours.NoHeartbeat
	if !old.Begun() { // a later step's time says how long that has taken
		old.At = ours.At
	}
	if ours.Why != "" && ours.Why != old.Why {
		old.Requester = ours.Requester
	}
	return old
}

// ClearSpent removes the markers that other runs have finished with, from these sets. It leaves the batch's own to Clear.
func (b Batch) ClearSpent(ctx context.Context, sets []model.Ref, own []Entry) error {
	return write.Retry(ctx, func() error {
		reading, err := b.Reader.Overview(ctx)
		if err != nil {
			return err
		}
		changes := map[model.Ref]write.Annotations{}
		for _, e := range machineset.Spent(reading.Snapshot) {
			if slices.Contains(sets, e.Set.Ref) && !slices.ContainsFunc(own, func(ours Entry) bool { return ours.Machine == e.Machine }) {
				addChange(changes, e.Set.Ref, e.Key(), nil)
			}
		}
		return b.send(ctx, reading, changes)
	})
}

// Clear removes the markers that no later run needs, and reports whether there is something to resume.
func (b Batch) Clear(ctx context.Context, entries []Entry) (resumable bool, err error) {
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	err = write.Retry(ctx, func() error {
		reading, err := b.Reader.Overview(ctx)
		if err != nil {
			return err
		}
		if reason := reading.Unread(facts.EvidenceSets, ""); reason != "" {
			return errors.New(reason)
		}
		var spent []Entry
		spent, resumable = b.spent(reading.Snapshot, entries)
		changes := map[model.Ref]write.Annotations{}
		for _, e := range spent {
			addChange(changes, e.Set, machineset.MarkerOf(reading.Set(e.Set), e.Machine).Key(), nil)
		}
		return b.send(ctx, reading, changes)
	})
	return resumable, err
}

// spent returns the entries whose markers can go. A batch that has begun and is not finished keeps all of them.
func (b Batch) spent(s *facts.Snapshot, entries []Entry) (spent []Entry, resumable bool) {
	begun, unfinished := false, false
	for _, e := range entries {
		marker := machineset.MarkerOf(s.Set(e.Set), e.Machine)
		if marker == nil || marker.Operation != b.Operation {
			continue
		}
		// Without its marker, a selection that is run again would take the successor of a Machine that is still draining.
		dispensable := e.Done || marker.Selection == ""
		finished := marker.Step == record.Verified && dispensable
		othersBatch := marker.Selection != "" && marker.Selection != b.Selection
		begun = begun || marker.Begun()
		unfinished = unfinished || !finished
		if finished || !othersBatch {
			spent = append(spent, e)
		}
	}
	if begun && unfinished {
		return nil, true
	}
	return spent, false
}

func addChange(changes map[model.Ref]write.Annotations, set model.Ref, key string, marker *string) {
	if changes[set] == nil {
		changes[set] = write.Annotations{}
	}
	changes[set][key] = marker
}

// send makes one patch per set.
func (b Batch) send(ctx context.Context, reading observe.Reading, changes map[model.Ref]write.Annotations) error {
	for ref, annotations := range changes {
		set := reading.Set(ref)
		if set == nil {
			continue // its own operation says so
		}
		scalable, known := kube.CountOf(set)
		if !known {
			return errors.New(set.Unscalable)
		}
		err := b.Writer.Send(ctx, reading.Basis(facts.EvidenceSets), write.Annotate(scalable.Object, annotations))
		if err != nil && !errors.Is(err, write.ErrGone) {
			return err
		}
	}
	return nil
}

// LeftOut is true of a Machine that matches an interrupted batch's selection, and that the batch was meant to take: it is
// older than the batch, and is none of its successors. Its marker was never written, or has been lost.
func LeftOut(m *facts.Machine, batch []record.Marker) bool {
	for _, marker := range batch {
		started := marker.Started
		if started.IsZero() {
			started = marker.At
		}
		if marker.Machine == m.Ref || marker.Successor == m.Ref || !m.Created.Before(started.Add(-clockSlack)) {
			return false
		}
	}
	return m.Stands()
}
