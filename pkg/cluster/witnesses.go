package cluster

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// anyCondition decodes the conditions of every convention.
type anyCondition struct {
	Type, Status, Severity, Reason, Message string
	LastTransitionTime, LastUpdateTime      lenientTime
}

// lenientTime is zero where a provider writes something else than a time.
type lenientTime struct{ time.Time }

func (t *lenientTime) UnmarshalJSON(data []byte) error {
	_ = t.Time.UnmarshalJSON(data) // it is then not known
	return nil
}

// anyStatus is what the status of an object may hold, whatever its kind.
type anyStatus struct {
	ObservedGeneration int64
	Conditions         []anyCondition
	// Cluster API keeps those of its other version in one of these.
	V1Beta2    struct{ Conditions []anyCondition }
	Deprecated struct {
		V1Beta1 struct {
			Conditions                    []anyCondition
			FailureReason, FailureMessage string
		}
	}
	FailureReason, FailureMessage string
	ErrorReason, ErrorMessage     string
	ErrorType                     string
}

// UnmarshalJSON takes what fits, since kinds differ.
func (status *anyStatus) UnmarshalJSON(data []byte) error {
	type fields anyStatus
	_ = json.Unmarshal(data, (*fields)(status))
	return nil
}

// statusOf is zero for an object that has no status.
func statusOf(raw json.RawMessage) anyStatus {
	var status anyStatus
	_ = status.UnmarshalJSON(raw) // it cannot fail
	return status
}

// reencode gives the status of a typed object the shape of any other's.
func reencode[T any](status T) anyStatus {
	raw, _ := json.Marshal(status) // it was decoded from JSON or its like
	return statusOf(raw)
}

func (status anyStatus) conditions() []testimony.Condition {
	var all []testimony.Condition
	for _, c := range slices.Concat(status.Conditions, status.V1Beta2.Conditions, status.Deprecated.V1Beta1.Conditions) {
		since := cmp.Or(c.LastTransitionTime, c.LastUpdateTime).Time
		all = append(all, testimony.Condition{
			Type: c.Type, Status: c.Status, Severity: c.Severity, Reason: c.Reason, Message: c.Message, Since: since,
		})
	}
	return all
}

func (status anyStatus) statements() []facts.Statement {
	all := testimony.Of(status.conditions())
	old := status.Deprecated.V1Beta1
	for _, failure := range []facts.Statement{
		{
			Subject: "failureMessage",
			Reason:  cmp.Or(status.FailureReason, old.FailureReason), Message: cmp.Or(status.FailureMessage, old.FailureMessage),
		},
		{Subject: "errorMessage", Reason: cmp.Or(status.ErrorReason, status.ErrorType), Message: status.ErrorMessage},
	} {
		if failure.Grave = true; failure.Reason+failure.Message != "" {
			all = append(all, failure)
		}
	}
	return all
}

// hearing takes down what objects say of themselves, and what events say of them.
type hearing struct {
	// warnings are by the kind and name of their object, oldest first.
	warnings map[model.Ref][]facts.Event
	// earlier holds the accounts of the view's last hearing, and accounts those of this one.
	earlier, accounts map[metav1.Object]account
}

// account is what an object says of itself.
type account struct {
	changes    []facts.Change
	statements []facts.Statement
}

func newAccount(conditions []testimony.Condition, statements []facts.Statement) account {
	a := account{statements: statements}
	for _, c := range conditions {
		a.changes = append(a.changes, facts.Change{Time: c.Since, What: describeChange(c)})
	}
	return a
}

func (status anyStatus) account() account {
	return newAccount(status.conditions(), status.statements())
}

// recall asks only an object that has changed, since a command makes several snapshots of the whole fleet.
func (h hearing) recall(object metav1.Object, ask func() account) account {
	a, known := h.earlier[object]
	if !known {
		a = ask()
	}
	h.accounts[object] = a
	return a
}

func newHearing(v *View, s *facts.Snapshot) hearing {
	h := hearing{warnings: map[model.Ref][]facts.Event{}, earlier: v.accounts, accounts: map[metav1.Object]account{}}
	v.accounts = h.accounts
	for _, event := range s.Events {
		if event.Warning {
			key := model.Ref{Kind: event.Object.Kind, Name: event.Object.Name}
			h.warnings[key] = append(h.warnings[key], event)
		}
	}
	return h
}

func (h hearing) hear(group, kind string, object metav1.Object, status anyStatus) *facts.Witness {
	return h.witness(refOf(group, kind, object), object, status.account())
}

func (h hearing) hearProvider(object *providerObject) *facts.Witness {
	return h.hear(object.GroupVersionKind().Group, object.Kind, object, statusOf(object.Status))
}

func (h hearing) witness(ref model.Ref, object metav1.Object, a account) *facts.Witness {
	w := &facts.Witness{
		Ref: ref, Owner: ownerOf(object), Created: object.GetCreationTimestamp().Time, Finalizers: object.GetFinalizers(), Paused: isPaused(object),
	}
	if deleted := object.GetDeletionTimestamp(); deleted != nil {
		w.DeletedAt = deleted.Time
	}
	statements := slices.Clone(a.statements)
	for _, event := range slices.Backward(h.warnings[model.Ref{Kind: ref.Kind, Name: ref.Name}]) {
		ofNamesake := event.Object.UID != "" && ref.UID != "" && event.Object.UID != ref.UID && event.Object.UID != ref.Name
		if !ofNamesake {
			statements = append(statements, facts.Statement{
				Kind: facts.Warned, Subject: "event " + event.Reason, Message: event.Message, Since: event.Time, Count: event.Count, Grave: true,
			})
		}
	}
	w.Statements, w.Changes = testimony.Order(statements), slices.Clone(a.changes)
	return w
}

func describeChange(c testimony.Condition) string {
	if c.Reason == "" || c.Reason == c.Type || c.Status == "True" {
		return c.Type + " " + c.Status
	}
	return fmt.Sprintf("%s %s (%s)", c.Type, c.Status, c.Reason)
}

func accountOfNode(node *corev1.Node) account {
	var conditions []testimony.Condition
	for _, c := range node.Status.Conditions {
		conditions = append(conditions, testimony.Condition{
			Type: string(c.Type), Status: string(c.Status), Reason: c.Reason, Message: c.Message, Since: c.LastTransitionTime.Time,
		})
	}
	return newAccount(conditions, testimony.OfNode(conditions))
}

func (h hearing) hearNode(node *corev1.Node) *facts.Witness {
	w := h.witness(refOf("", "Node", node), node, h.recall(node, func() account { return accountOfNode(node) }))
	// A kubelet and a network plugin warn of much while they start.
	w.Statements = slices.DeleteFunc(w.Statements, func(s facts.Statement) bool {
		return s.Kind == facts.Warned && (s.Since.Sub(nodes.Since(node)) < life.Brief || s.Subject == "event Rebooted")
	})
	w.InWorkload = true
	return w
}

// addNodes puts each Node in its Machine's chain, or among the other witnesses if it has none.
func (h hearing) addNodes(s *facts.Snapshot) {
	byNode := map[string]*facts.Machine{}
	for _, m := range s.Machines {
		byNode[m.Node] = m
	}
	for _, name := range slices.Sorted(maps.Keys(s.Nodes)) {
		if m, w := byNode[name], h.hearNode(s.Nodes[name]); m != nil {
			m.Chain = slices.Insert(m.Chain, max(len(m.Chain)-1, 0), w)
		} else if _, managed := s.NodeManagers[name]; !managed {
			s.Witnesses = append(s.Witnesses, w)
		}
	}
}

// restingHost are the reasons of a host that is spare, or left alone on purpose.
var restingHost = []string{"NotProvisioned", "NotManaged", "Detached"}

// hearHosts puts each BareMetalHost first in its Machine's chain, or among the other witnesses if it is free.
func (h hearing) hearHosts(v *View, s *facts.Snapshot) {
	for _, host := range objects[*bareMetalHost](v, facts.EvidenceHosts) {
		w := h.hear(hosts.Group, hosts.Kind, host, reencode(host.Status))
		w.Statements = slices.DeleteFunc(w.Statements, func(s facts.Statement) bool { return slices.Contains(restingHost, s.Reason) })
		consumer := host.Spec.ConsumerRef.Name
		i := slices.IndexFunc(s.Machines, func(m *facts.Machine) bool { return m.Name == consumer || m.Infra != nil && m.Infra.Name == consumer })
		if i >= 0 {
			s.Machines[i].Chain = slices.Insert(s.Machines[i].Chain, 0, w)
		} else if consumer == "" {
			s.Witnesses = append(s.Witnesses, w)
		}
	}
}
