package machineset

import (
	"cmp"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/handover"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const markerPrefix = "operation.kubectl-machine.io/"

// Operation is the command that a Marker belongs to.
type Operation string

// The operations that scale a set.
const (
	ScaleDown Operation = "scale-down"
	Replace   Operation = "replace"
)

// Signature is the value of the delete annotations that the operation sets, which tells them from anyone else's.
func (o Operation) Signature() string {
	if o == Replace {
		return "kubectl-machine/replace"
	}
	return "kubectl-machine"
}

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
// It is stored data: a field that is added must be optional.
type Marker struct {
	Operation Operation `json:"operation"`
	Step      Step      `json:"step"`
	Machine   model.Ref `json:"machine"`
	// Set names the Machine's set, where the object that bears the marker sizes several.
	Set string `json:"set,omitempty"`
	// Selection is the selector of a batch, which would also match the successors if it were evaluated again.
	Selection string `json:"selection,omitempty"`
	// Members are the set's Machines just before the write.
	Members   []string  `json:"members,omitempty"`
	Successor model.Ref `json:"successor,omitzero"`
	At        time.Time `json:"at"`
	// Started is when the batch was queued.
	Started time.Time `json:"started,omitzero"`
	// Replicas is the size that the set has for as long as only this plugin resizes it.
	Replicas int `json:"replicas,omitempty"`
	// Signature is of the run that began it.
	handover.Signature

	// origin is the Machine as it is stored, where that has been made anew since.
	origin model.Ref
	// outlived is the stored Step of a marker whose own set is gone.
	outlived Step
}

// Then is the marker of a next step, in the same place and the same batch.
func (m Marker) Then(step Step, at time.Time) Marker {
	next := Marker{
		Operation: m.Operation, Step: step, Machine: m.Machine, Set: m.Set, At: at.UTC(),
		Selection: m.Selection, Started: m.Started, Signature: m.Signature, origin: m.origin,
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
	data, _ := json.Marshal(m) // it holds only strings, numbers and times
	return string(data)
}

// Markers returns the set's markers, by Machine name. One that cannot be read, or whose own set is gone, has no Step.
func Markers(set *model.Set) []Marker {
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
func (m Marker) inherited(set *model.Set) Marker {
	if heir, moved := set.Heirs[m.Machine.UID]; moved {
		m.origin, m.Machine = m.Machine, heir
	}
	if heir, moved := set.Heirs[m.Successor.UID]; moved {
		m.Successor = heir
	}
	return m
}

// Own returns a sizer's annotations without the markers that are another set's to show.
func Own(annotations map[string]string, isAnothers func(set string) bool) map[string]string {
	own := maps.Clone(annotations)
	for _, marker := range Markers(&model.Set{Annotations: annotations}) {
		if marker.Set != "" && isAnothers(marker.Set) {
			delete(own, marker.Key())
		}
	}
	return own
}

// MarkerOf returns the marker about a Machine, or nil.
func MarkerOf(set *model.Set, machine model.Ref) *Marker {
	return findMarker(set, func(marker Marker) bool { return marker.Machine.UID == machine.UID })
}

// GrownBy returns the marker of the replace that has grown the set by this Machine, or nil.
func GrownBy(set *model.Set, successor model.Ref) *Marker {
	return findMarker(set, func(marker Marker) bool { return marker.Successor == successor })
}

// CameOfGrowth is true of a replace's successor, also before the marker has named it.
func CameOfGrowth(set *model.Set, m *model.Machine) bool {
	return findMarker(set, func(marker Marker) bool {
		unnamed := marker.Surged() && marker.Successor.Name == "" && !slices.Contains(marker.Members, m.Name)
		return marker.Successor == m.Ref || unnamed
	}) != nil
}

// SuccessorOf returns the standing Machine that came of a marker's surge, also before the marker has named it; nil if none has.
func SuccessorOf(s *model.Snapshot, set *model.Set, marker Marker) *model.Machine {
	if named := s.Machine(marker.Successor); named != nil && named.Deletion == nil {
		return named
	}
	if !marker.Surged() {
		return nil
	}
	var newest *model.Machine
	for _, m := range Members(s, set) {
		taken := slices.Contains(marker.Members, m.Name) || GrownBy(set, m.Ref) != nil
		if !taken && (newest == nil || m.Created.After(newest.Created)) {
			newest = m
		}
	}
	return newest
}

// Succeeded returns the marker of the unfinished replace whose successor a Machine is, while the old Machine stands; else nil. m may be nil.
func Succeeded(s *model.Snapshot, m *model.Machine) *Marker {
	if m == nil {
		return nil
	}
	set := s.Set(m.Owner)
	return findMarker(set, func(marker Marker) bool {
		old := s.Machine(marker.Machine)
		unfinished := (marker.Surged() || marker.Step == RollingBack) && old != nil && old.Deletion == nil
		return unfinished && (marker.Successor == m.Ref || SuccessorOf(s, set, marker) == m)
	})
}

func findMarker(set *model.Set, wanted func(Marker) bool) *Marker {
	if set == nil {
		return nil
	}
	markers := Markers(set)
	if i := slices.IndexFunc(markers, wanted); i >= 0 {
		return &markers[i]
	}
	return nil
}

// SizeAtRest is the set's replicas without those that replaces have added for the time being.
func SizeAtRest(set *model.Set) int {
	size := set.Size()
	for _, marker := range Markers(set) {
		if marker.Step == Grown {
			size--
		}
	}
	return size
}
