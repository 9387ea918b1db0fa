package write

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var master = &facts.Machine{Ref: model.Ref{Kind: "Machine", Name: "m", UID: "uid"}, ResourceVersion: "7", Role: facts.Master}

func confirmed(t *testing.T, plan model.Plan) *Gate {
	gate, err := Confirm(t.Context(), plan, func(context.Context, model.Plan) error { return nil })
	if err != nil {
		t.Fatal(err)
	}
	return gate
}

// The writers here have no client, so a change that got through would panic.
func TestGateStopsEachKindOfUnsafeWrite(t *testing.T) {
	now := time.Now()
	fresh, open := Basis{Since: now}, confirmed(t, model.Plan{Intent: model.Intent{Targets: []model.Ref{master.Ref}, Operation: model.ScaleDown}})
	stranger := &facts.Machine{Ref: model.Ref{Name: "other", UID: "other"}, ResourceVersion: "7"}
	annotate := Annotate(kube.MachineObject(master), Annotations{"key": nil})
	resize := Resize(kube.Count{Object: kube.MachineObject(master), Field: kube.ReplicasField}, master.Ref, 1, nil)
	unversioned := kube.MachineObject(master)
	unversioned.ResourceVersion = ""
	for name, c := range map[string]struct {
		gate     *Gate
		claim    *claim
		evidence Basis
		change   Change
		says     string
	}{
		"not confirmed":         {nil, nil, fresh, annotate, "nobody has confirmed"},
		"old evidence":          {open, nil, Basis{Since: now.Add(-2 * time.Minute)}, annotate, "over a minute old"},
		"no evidence":           {open, nil, Basis{}, annotate, "over a minute old"},
		"a gap":                 {open, nil, Basis{Since: now, Gaps: []facts.Gap{{Reason: "no Nodes"}}}, annotate, "no Nodes"},
		"an unplanned deletion": {open, nil, fresh, DeleteMachine(stranger), "not in the plan"},
		"no precondition":       {open, nil, fresh, Annotate(unversioned, nil), "without a precondition"},
		"a master, unclaimed":   {open, nil, fresh, DeleteMachine(master), "needs a claim"},
		"a resize, unclaimed":   {open, nil, fresh, resize, "needs a claim"},
		"a lapsed claim":        {open, &claim{renewed: now.Add(-claimLife)}, fresh, DeleteMachine(master), "lapsed"},
		"read before the claim": {open, &claim{renewed: now, taken: now.Add(time.Second)}, fresh, DeleteMachine(master), "lapsed"},
	} {
		writer := c.gate.Writer(nil, progress.New(nil, master.Ref))
		writer.claim = c.claim
		if err := writer.Send(t.Context(), c.evidence, c.change); err == nil || !strings.Contains(err.Error(), c.says) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func TestEveryKindOfWriteNeedsItsPlaceInThePlan(t *testing.T) {
	m := &facts.Machine{Ref: model.Ref{Kind: "Machine", Name: "m", UID: "m"}, Infra: &facts.Infra{}}
	m.Annotations = map[string]string{record.DetachedKey: record.Detachment{Set: model.Ref{Name: "set"}, Label: "pool"}.Encode()}
	successor := &facts.Machine{Ref: model.Ref{Kind: "Machine", Name: "next", UID: "next"}}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: "node", UID: "node"}}
	set, deployment := kube.Object{Ref: model.Ref{UID: "set"}}, kube.Object{Ref: model.Ref{UID: "deployment"}}
	plan := func(intent model.Intent, touches ...model.Ref) model.Plan {
		intent.Targets = []model.Ref{m.Ref}
		return model.Plan{Intent: intent, Touches: touches}
	}
	leftover := func(proof string) model.Plan {
		return model.Plan{Instances: []model.Record{{Leftovers: []model.Leftover{{Kind: "Node", ID: node.Name, Proof: proof}}}}}
	}
	deletion, force, replace := plan(model.Intent{}), plan(model.Intent{Force: true}), plan(model.Intent{Operation: model.Replace})
	moveFirst := model.Intent{MoveFirst: true}
	spares := model.Plan{Intent: model.Intent{Operation: model.Replace}, Spared: []model.Ref{m.Ref}}
	resize := Resize(kube.Count{Object: set}, m.Ref, 1, nil)
	for name, c := range map[string]struct {
		change          Change
		allows, forbids model.Plan
	}{
		"deleting a Machine":       {DeleteMachine(m), deletion, spares},
		"withdrawing a successor":  {Withdraw(successor, m.Ref), replace, deletion},
		"annotating a successor":   {AnnotateSuccessor(successor, m.Ref, nil), spares, deletion},
		"deleting an InfraMachine": {DeleteInfra(m), force, deletion},
		"removing finalizers":      {RemoveFinalizers(m.Ref, kube.MachineObject(m)), force, deletion},
		"deleting a Node":          {DeleteNode(node), leftover("its providerID"), leftover("")},
		"resizing, unasked":        {resize, plan(model.Intent{Operation: model.ScaleDown}, set.Ref), plan(model.Intent{}, set.Ref)},
		"resizing another set":     {resize, plan(model.Intent{Operation: model.Replace}, set.Ref), replace},
		"detaching":                {Detach(m, record.Detachment{}), replace, deletion},
		"reattaching":              {Reattach(m), spares, model.Plan{}},
		"annotating":               {Annotate(set, nil), plan(model.Intent{}, set.Ref), deletion},
		"cordoning":                {Schedule(node, nil), plan(model.Intent{}, kube.NodeObject(node).Ref), deletion},
		"restarting":               {Restart(deployment, nil), plan(moveFirst, deployment.Ref), plan(moveFirst)},
	} {
		if !confirmed(t, c.allows).Allows(c.change) || confirmed(t, c.forbids).Allows(c.change) {
			t.Errorf("%s: the gate does not tell the two plans apart", name)
		}
	}
}

func TestAmendmentWidensThePlanOnlyIfConfirmed(t *testing.T) {
	deployment := kube.Object{Ref: model.Ref{UID: "deployment"}}
	for _, answer := range []error{nil, ending.ErrNotConfirmed} {
		gate := confirmed(t, model.Plan{Intent: model.Intent{MoveFirst: true}})
		gate.confirm = func(context.Context, model.Plan) error { return answer }
		err := gate.Amend(t.Context(), model.Plan{Touches: []model.Ref{deployment.Ref}})
		if !errors.Is(err, answer) || gate.Allows(Restart(deployment, nil)) != (answer == nil) {
			t.Errorf("answered with %v: got %v", answer, err)
		}
	}
}

type cloudLog []string

func (c *cloudLog) Terminate(_ context.Context, instance cloud.Instance) error {
	*c = append(*c, instance.ID)
	return nil
}

func (c *cloudLog) Remove(_ context.Context, part model.Leftover) error {
	*c = append(*c, part.ID)
	return nil
}

func TestOnlyConfirmedAndProvenLeftoversAreRemoved(t *testing.T) {
	parts := []model.Leftover{{ID: "proven", Proof: "a tag"}, {ID: "unproven"}, {ID: "unplanned", Proof: "a tag"}}
	gate := confirmed(t, model.Plan{Instances: []model.Record{{Leftovers: parts[:2]}}})
	var removed cloudLog
	for _, part := range parts {
		if err := gate.Remove(t.Context(), Basis{Since: time.Now()}, &removed, part); (err == nil) != (part.ID == "proven") {
			t.Errorf("%s: got %v", part.ID, err)
		}
	}
	if !slices.Equal(removed, cloudLog{"proven"}) {
		t.Errorf("removed %v", removed)
	}
}

func TestOnlyConfirmedInstancesAreTerminated(t *testing.T) {
	gate := confirmed(t, model.Plan{Instances: []model.Record{{InstanceID: "i-1", Proof: "a tag"}}})
	var terminated cloudLog
	for _, id := range []string{"i-1", "i-2"} {
		if err := gate.Terminate(t.Context(), Basis{Since: time.Now()}, &terminated, cloud.Instance{ID: id}); (err == nil) != (id == "i-1") {
			t.Errorf("%s: got %v", id, err)
		}
	}
	if !slices.Equal(terminated, cloudLog{"i-1"}) {
		t.Errorf("terminated %v", terminated)
	}
}

func TestCloudIsLeftAloneWithoutFullGrounds(t *testing.T) {
	disk := model.Leftover{Kind: "disk", ID: "d-1", Proof: "a tag"}
	gate := func(proof string) *Gate {
		planned := disk
		planned.Proof = proof
		return confirmed(t, model.Plan{Instances: []model.Record{{InstanceID: "i-1", Zone: "a", Proof: proof, Leftovers: []model.Leftover{planned}}}})
	}
	for name, c := range map[string]struct {
		gate             *Gate
		basis            Basis
		zone, kind, says string
	}{
		"not confirmed":             {nil, fresh(), "a", "disk", "nobody has confirmed"},
		"old evidence":              {gate("a tag"), Basis{Since: time.Now().Add(-2 * time.Minute)}, "a", "disk", "over a minute old"},
		"a gap":                     {gate("a tag"), Basis{Since: time.Now(), Gaps: []facts.Gap{{Reason: "no Nodes"}}}, "a", "disk", "no Nodes"},
		"planned without a proof":   {gate(""), fresh(), "a", "disk", "not in the plan"},
		"something else of that ID": {gate("a tag"), fresh(), "b", "address", "not in the plan"},
	} {
		t.Run(name, func(t *testing.T) {
			var calls cloudLog
			part := disk
			part.Kind = c.kind
			wantError(t, c.gate.Terminate(t.Context(), c.basis, &calls, cloud.Instance{ID: "i-1", Zone: c.zone}), c.says)
			wantError(t, c.gate.Remove(t.Context(), c.basis, &calls, part), c.says)
			if len(calls) > 0 {
				t.Errorf("the cloud was asked to remove %v", calls)
			}
		})
	}
}

func TestDeclinedPlanOpensNoGate(t *testing.T) {
	decline := func(context.Context, model.Plan) error { return ending.ErrNotConfirmed }
	for _, confirm := range []func(context.Context, model.Plan) error{decline, nil} {
		if gate, err := Confirm(t.Context(), model.Plan{}, confirm); gate != nil || err == nil {
			t.Errorf("got %v, %v", gate, err)
		}
	}
}
