package progress

import (
	"fmt"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// Point is how far the operation on a Machine has come.
type Point int

// The points.
const (
	Untouched Point = iota
	// In a set.
	Grown
	Detached
	Shrunk
	ShrunkByOther
	ShrunkByFellow
	// With a master's copy.
	SuccessorRequested
	SuccessorBesideOld
	SuccessorJoining
	SuccessorInDoubt
	SuccessorLeaving
	// From the point of no return.
	DeletionAccepted
	Deleting
	AwaitingEtcd
	AwaitingSuccessor
	OnlyMarkerLeft

	pointCount
)

// Position is where an operation stands, for when it is cut short.
type Position struct {
	Point Point
	// Set names the set, or what owns its count; Machine, the Machine that the Point is about, if it is about another.
	Set, Machine string
	Replicas     int
	// Jobs names those that the operation waits for, if any.
	Jobs string
	// Queue is nil unless the operation waits for a claim.
	Queue *Queue
	// Unanswered are the requests that may yet be applied.
	Unanswered []string
}

// Queue is a wait for someone else's claim.
type Queue struct{ Holder, Subject, Machine string }

func (q Queue) String() string {
	return fmt.Sprintf("%s, who has claimed %s for %s", q.Holder, q.Subject, q.Machine)
}

// Doubt words the requests that got no answer.
func Doubt(requests []string) string {
	return "it is not known whether the request to " + strings.Join(requests, " and to ") + " was applied"
}

var pointWords = [pointCount]string{
	Untouched:          "nothing was done to it",
	Grown:              "this Machine is untouched, and {set} has {replicas}, one of them for its successor",
	Detached:           "this Machine runs on outside MachineSet {set}, which makes its successor",
	Shrunk:             "MachineSet {set} was shrunk, and its controller has yet to act",
	ShrunkByOther:      "its set has shrunk, and this Machine has yet to be deleted",
	ShrunkByFellow:     "MachineSet {set} removed {machine} first, and has yet to be shrunk for this one",
	SuccessorRequested: "its successor {machine} may have been created",
	SuccessorBesideOld: "this Machine is untouched, and its successor stays; to remove that, add --abort",
	SuccessorJoining:   "its successor has yet to join etcd",
	SuccessorInDoubt:   "this Machine is untouched, and its successor stays while etcd may need it",
	SuccessorLeaving:   "this Machine is untouched, and its successor {machine} is being removed",
	DeletionAccepted:   "the deletion of {machine} was accepted",
	Deleting:           "the deletion goes on in the cluster",
	AwaitingEtcd:       "the Machine is gone, but etcd is not whole yet",
	AwaitingSuccessor:  "the Machine is gone, but its successor is not Ready yet",
	OnlyMarkerLeft:     "it is replaced, and only the marker on its successor is left",
}

func (p Position) String() string {
	if len(p.Unanswered) > 0 {
		return Doubt(p.Unanswered)
	}
	names := strings.NewReplacer("{set}", p.Set, "{machine}", p.Machine, "{replicas}", text.Count(p.Replicas, "replica"))
	words := names.Replace(pointWords[p.Point])
	if p.Jobs != "" {
		words += "; it was waiting for " + p.Jobs
	}
	if p.Queue != nil {
		words += "; it was waiting for " + p.Queue.String()
	}
	return words
}
