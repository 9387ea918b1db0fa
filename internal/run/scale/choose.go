package scale

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
)

// choose annotates a Machine to go first, unless someone else's annotation does that already, and puts the hook on it if that is the way.
func (s *scaler) choose(ctx context.Context, evidence write.Basis, m *facts.Machine, way machineset.Way) error {
	annotations := write.Annotations{}
	if !machineset.ChosenBy(m, s.Operation) && len(machineset.Annotated(m)) == len(machineset.OurAnnotations(m)) {
		annotations = write.Each(m.API.DeleteAnnotations, new(record.DeleteAnnotationValue(s.Operation)))
	}
	if way == machineset.ByHook && !s.holds(m) {
		annotations[record.HookKey] = new(record.HookOwner(s.Operation, s.Machine.Name))
	}
	if len(annotations) == 0 {
		return nil
	}
	s.chose = true
	return s.change(ctx, evidence, s.annotating(m, annotations))
}

// annotating is for the old Machine or its successor.
func (s *scaler) annotating(m *facts.Machine, annotations write.Annotations) write.Change {
	if m.Ref == s.Machine {
		return write.Annotate(kube.MachineObject(m), annotations)
	}
	return write.AnnotateSuccessor(m, s.Machine, annotations)
}

func (s *scaler) holds(m *facts.Machine) bool {
	return machineset.HeldBy(m, s.Operation, s.Machine.Name)
}

// Chose is true of a standing Machine that bears this kind of operation's annotation or hook. m may be nil.
func (s *scaler) Chose(m *facts.Machine) bool {
	if !m.Stands() {
		return false
	}
	return machineset.ChosenBy(m, s.Operation) || s.holds(m)
}

// Unchoose takes our annotations and our hook off a Machine. m may be nil.
func (s *scaler) Unchoose(ctx context.Context, state setState, m *facts.Machine) error {
	if m == nil {
		return nil
	}
	keys := machineset.OurAnnotations(m)
	if s.holds(m) {
		keys = append(keys, record.HookKey)
	}
	return s.unannotate(ctx, state, m, keys...)
}

func (s *scaler) unannotate(ctx context.Context, state setState, m *facts.Machine, keys ...string) error {
	if len(keys) == 0 {
		return nil
	}
	err := s.Writer.Send(ctx, state.Basis(facts.EvidenceSets), s.annotating(m, write.Each(keys, nil)))
	if errors.Is(err, write.ErrGone) {
		return nil
	}
	return err
}

// Tidy follows a failure. It sees a deletion under our hook through, and takes our annotations off a Machine that stands,
// but only on reading that the set was not shrunk: otherwise a sibling would go.
func (s *scaler) Tidy(ctx context.Context) {
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	state, err := s.Read(ctx)
	held := err == nil && state.held() != nil
	if err == nil && !held && len(s.leftChosen(state)) == 0 {
		return
	}
	if err == nil && !s.Writer.InDoubt() {
		err = s.Under(ctx, func() error { return s.tidy(ctx) })
	}
	failed := err != nil || s.Writer.InDoubt()
	switch {
	case held && failed:
		s.Report.Remark("%s is deleting, and this plugin's hook keeps its instance running until the command is run again", state.held().Name)
	case held:
		s.Report.Remark("its set was shrunk all the same, and the deletion goes on in the cluster")
	case s.chose && failed:
		s.Report.Remark("a Machine may still be annotated for deletion")
	}
}

func (s *scaler) tidy(ctx context.Context) error {
	state, err := s.Read(ctx)
	for err == nil && s.Next(state) == moveLower {
		if err = s.Lower(ctx, state); err == nil {
			state, err = s.Read(ctx)
		}
	}
	if err != nil {
		return err
	}
	if held := state.held(); held != nil {
		return s.release(ctx, held.Ref)
	}
	for _, m := range s.leftChosen(state) {
		if err := s.Unchoose(ctx, state, m); err != nil {
			return err
		}
	}
	return nil
}

// leftChosen returns the Machines that this operation has annotated for a shrink that it has not made.
func (s *scaler) leftChosen(state setState) []*facts.Machine {
	if state.Marker.Removed() || state.Marker.Step == record.RollingBack {
		return nil
	}
	return slices.DeleteFunc([]*facts.Machine{state.Old, state.Successor()}, func(m *facts.Machine) bool { return !s.Chose(m) })
}
