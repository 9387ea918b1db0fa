package record

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Step is the last write that an operation made to the set.
type Step string

// The steps, in order.
const (
	Queued Step = "queued"
	Grown  Step = "grown"
	// Detached takes the place of Grown where the Machine has left its set, which keeps its size.
	Detached Step = "detached"
	// Held is of a scale-down whose Machine is deleting under our hook. It is read off that Machine, and never stored.
	Held        Step = "held"
	RollingBack Step = "rolling-back"
	Shrunk      Step = "shrunk"
	Verified    Step = "verified"
)

// Marker is an annotation on the set. Where it records a change of replicas, it is written in the same patch.
type Marker struct {
	Operation model.Operation `json:"operation"`
	Step      Step            `json:"step"`
	Machine   model.Ref       `json:"machine"`
	// Set names the Machine's set, where the object that bears the marker sizes several.
	Set string `json:"set,omitempty"`
	// Selection is the selector of a batch, which would also match the successors if it were evaluated again.
	Selection string `json:"selection,omitempty"`
	// Options are the flags that shape the batch, such as --move-first.
	Options []string `json:"options,omitempty"`
	// NoHeartbeat is true of a run that could not mark the Nodes which wait, so that their silence says nothing.
	NoHeartbeat bool `json:"noHeartbeat,omitempty"`
	// Members are the set's Machines just before the write.
	Members   []string  `json:"members,omitempty"`
	Successor model.Ref `json:"successor,omitzero"`
	At        time.Time `json:"at"`
	// Started is when the batch was queued.
	Started time.Time `json:"started,omitzero"`
	// Replicas is the size that the set has for as long as only this plugin resizes it.
	Replicas int `json:"replicas,omitempty"`
	// Requester is of the run that began it.
	Requester

	// origin is the Machine as it is stored, where that has been made anew since.
	origin model.Ref
	// outlived is the stored Step of a marker whose own set is gone.
	outlived Step
}

// Then is the marker of a next step, in the same place and the same batch.
func (m Marker) Then(step Step, at time.Time) Marker {
	next := Marker{
		Operation: m.Operation, Step: step, Machine: m.Machine, Set: m.Set, At: at.UTC(),
		Selection: m.Selection, Options: m.Options, NoHeartbeat: m.NoHeartbeat, Started: m.Started, Requester: m.Requester, origin: m.origin,
	}
	if step != Queued && step != Grown {
		next.Successor = m.Successor
	}
	return next
}

// Key is the annotation that holds the marker.
func (m Marker) Key() string { return markerPrefix + cmp.Or(m.origin, m.Machine).UID }

// Renewed is the marker under the UID that its Machine has now. It has another Key only if that was made anew.
func (m Marker) Renewed() Marker {
	m.origin = model.Ref{}
	return m
}

// Surged is true while the Machine is to stay beside its successor.
func (m Marker) Surged() bool { return m.Step == Grown || m.Step == Detached }

// OutlivedGrowth is true of a replace that had grown a pool, and whose own set a rollout has removed since.
func (m Marker) OutlivedGrowth() bool { return m.outlived == Grown }

// Begun is true once the operation has changed which Machines the set has, or how many.
func (m Marker) Begun() bool { return m.Step != "" && m.Step != Queued }

// Removed is true once the set has been shrunk by the marker's own Machine.
func (m Marker) Removed() bool { return m.Step == Shrunk || m.Step == Verified }

// Encode is the annotation's value.
func (m Marker) Encode() string {
	m.Machine = cmp.Or(m.origin, m.Machine)
	return encode(m)
}

// Markers returns the set's markers, by Machine name. One that cannot be read, or whose own set is gone, has no Step.
func Markers(set *facts.Set) []Marker {
	var markers []Marker
	for key, value := range set.Annotations {
		if uid, ok := strings.CutPrefix(key, markerPrefix); ok {
			var marker Marker
			if json.Unmarshal([]byte(value), &marker) != nil || marker.Machine.UID != uid {
				marker = Marker{Machine: model.Ref{UID: uid}}
			}
			if marker.Set != "" && marker.Set != set.Name {
				marker.Step, marker.outlived = "", marker.Step
			}
			markers = append(markers, marker.inherited(set))
		}
	}
	slices.SortFunc(markers, func(a, b Marker) int { return strings.Compare(a.Machine.Name, b.Machine.Name) })
	return markers
}

// inherited names the Machines as they are now, after a move or a restore has given them new UIDs.
func (m Marker) inherited(set *facts.Set) Marker {
	if heir, moved := set.Heirs[m.Machine.UID]; moved {
		m.origin, m.Machine = m.Machine, heir
	}
	if heir, moved := set.Heirs[m.Successor.UID]; moved {
		m.Successor = heir
	}
	return m
}

// InPlaceOf is the marker under the key of a stored one, with the successor which that names.
func (m Marker) InPlaceOf(stored Marker) Marker {
	m.Successor, m.origin = stored.Successor, stored.origin
	return m
}

// DeleteAnnotationValue tells the delete annotations that an operation sets from anyone else's.
func DeleteAnnotationValue(operation model.Operation) string {
	if operation == model.Replace {
		return "kubectl-machine/replace"
	}
	return "kubectl-machine"
}

// HookOwner is the value of our hook. It names the operation's own Machine, also where it holds that one's successor.
func HookOwner(operation model.Operation, machine string) string {
	return string(operation) + " of " + machine
}

// HookOf returns the operation whose hook a Machine bears, and the name of that operation's Machine.
func HookOf(m *facts.Machine) (operation model.Operation, machine string, held bool) {
	word, machine, held := strings.Cut(m.Annotations[HookKey], " of ")
	return model.Operation(word), machine, held
}
