package succession

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
)

// Need says whether etcd can do without a successor.
type Need int

// The needs.
const (
	// InDoubt passes: a member restarts, or the operator's count lags behind its list of voters.
	InDoubt Need = iota
	Spare
	Essential
)

// NeedOfSuccessor takes positive evidence for either answer, since neither can be taken back.
func (p Pair) NeedOfSuccessor() Need {
	s := p.snapshot
	switch {
	case !p.SuccessorVotes():
		return Spare
	case quorum.After(s, []*facts.Machine{p.Successor}, nil).Survivors >= quorum.Wanted(s):
		return Spare
	case quorum.Restarting(s, p.Successor.Node):
		return InDoubt
	case !quorum.Healthy(s, p.Successor.Node):
		return Spare
	case quorum.AtBest(s, p.Successor) < quorum.Wanted(s):
		return Essential
	}
	return InDoubt
}
