package preflight

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// explainedBy lists, for a check, those whose finding about the same Machine is the cause of its own, or says all that it does.
var explainedBy = map[string][]string{
	"no-node": {
		deletionStuckID, "paused", "missing-reference", "missing-provider-spec", "missing-labels", "baremetal-host", "provider-error",
	},
	"node-unlinked":         {"provider-error"},
	"provider-error":        {"baremetal-host"},
	"node-missing":          {"machine-failed"},
	"baremetal-host":        {deletionStuckID},
	"missing-provider-spec": {deletionStuckID},
	"missing-labels":        {deletionStuckID},
}

// linkCauses marks each warning of a diagnosis that only follows from another.
func (s *scope) linkCauses() {
	for i := range s.findings {
		f := &s.findings[i]
		if f.Severity != model.Warning || f.IfDeleted {
			continue
		}
		if root := s.causeOf(*f); root != nil {
			f.CausedBy = &model.Cause{Check: root.Check, Object: root.Object}
		}
	}
}

// problem is the first warning or error of the present for which is holds, or nil.
func (s *scope) problem(is func(model.Finding) bool) *model.Finding {
	for i, f := range s.findings {
		if f.Severity.Compare(model.Warning) >= 0 && !f.IfDeleted && is(f) {
			return &s.findings[i]
		}
	}
	return nil
}

func (s *scope) causeOf(f model.Finding) *model.Finding {
	if f.Check == nodeCordoned.id { // the pool's finding has the same remedy, and says what is at stake
		return s.problem(func(other model.Finding) bool {
			return other.Check == updateBlocked.id && slices.Contains(other.Related, f.Object)
		})
	}
	if set := s.Set(f.Object); set != nil && f.Check == setShort.id {
		return s.causeOfShortfall(set)
	}
	if f.Check == updateBlocked.id || f.Check == updateStuck.id {
		return s.causeOfHalt(f)
	}
	m := s.Machine(s.subjectOf(f))
	if m == nil && f.Check == unsettled.id {
		return s.causeNamedBy(f)
	}
	if m == nil || len(runsElsewhere(s.Snapshot, m)) > 0 {
		return nil
	}
	if f.Check == unsettled.id && isUnconfirmed(s.Snapshot, m.Node) {
		return s.problem(func(other model.Finding) bool { return other.Check == etcdDegraded.id })
	}
	own := s.problem(func(other model.Finding) bool {
		return other.Object == f.Object && slices.Contains(explainedBy[f.Check], other.Check)
	})
	if own != nil || f.Check != noNode.id && f.Check != nodeUnlinked.id || m.HasInstance() {
		return own
	}
	if slices.ContainsFunc(quotesAbout(s.Snapshot, m), func(q quote) bool { return q.Grave && q.own() }) {
		return nil
	}
	return s.causeOfWait(m)
}

// causeOfHalt is what is wrong with the Node that an update waits for.
func (s *scope) causeOfHalt(f model.Finding) *model.Finding {
	if f.Check == updateBlocked.id && len(f.Related) == 0 {
		return nil
	}
	subject := f.Object
	if f.Check == updateBlocked.id {
		subject = f.Related[0]
	}
	return s.problem(func(other model.Finding) bool {
		about := other.Object == subject || slices.Contains(other.Related, subject)
		explains := []string{nodeUnhealthy.id, deletionStuckID}
		if f.Check == updateBlocked.id {
			explains = append(explains, updateStuck.id)
		}
		return about && slices.Contains(explains, other.Check)
	})
}

// causeNamedBy is the finding about a Machine that an owner says it waits for.
func (s *scope) causeNamedBy(f model.Finding) *model.Finding {
	return s.problem(func(other model.Finding) bool {
		return other.Object.Kind == "Machine" && strings.Contains(f.Message, other.Object.Name) && slices.Contains(statesChecks, other.Check)
	})
}

// causeOfWait is what keeps a Machine, which has no trouble of its own, from getting an instance.
func (s *scope) causeOfWait(m *facts.Machine) *model.Finding {
	planeIsUp := slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool { return other.ControlPlane() && other.Node != "" })
	return s.problem(func(other model.Finding) bool {
		if first := s.Machine(s.subjectOf(other)); first != nil {
			ahead := first != m && first.ControlPlane() && (!m.ControlPlane() || first.HasInstance())
			return m.Joining.LacksData && !planeIsUp && ahead && slices.Contains(statesChecks, other.Check)
		}
		needed := other.Object.APIGroup == "infrastructure.cluster.x-k8s.io" || other.Object.Kind == "CredentialsRequest"
		return other.Check == controllerDown.id || other.Check == unsettled.id && needed
	})
}

// causeOfShortfall is nil for a set that lacks more Machines than are deleting, since only its own finding says why.
func (s *scope) causeOfShortfall(set *facts.Set) *model.Finding {
	var idle []model.Ref
	present := 0
	for _, m := range s.Machines {
		if s.Set(m.Owner) != set {
			continue
		}
		present++
		if m.Deletion != nil || !nodes.Ready(s.Nodes[m.Node]) {
			idle = append(idle, m.Ref)
		}
	}
	if present < set.Replicas+set.Owed || set.Trouble != "" || set.Idle != "" {
		return nil
	}
	return s.problem(func(other model.Finding) bool {
		return slices.Contains(idle, s.subjectOf(other)) && slices.Contains(statesChecks, other.Check)
	})
}
