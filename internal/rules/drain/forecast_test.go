package drain

import (
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

func TestAPoolIsBlockedOnceThreeOrdersInFourStopIt(t *testing.T) {
	f := newFixture()
	pod, budget, m := f.app("web", f.Machines[0].Node)[0], f.budget("web", 1), f.Machines[0]
	roll := &Roll{Members: []*facts.Machine{m}}
	for stopping, want := range map[int]struct {
		wait Wait
		why  string
	}{5: {Uncertain, "at worst no room"}, 6: {Forever, "it stopped in 6 of 8 trial runs"}, 8: {Forever, "no room"}} {
		var updates []*update
		for i := range 8 {
			u := &update{run: &run{}, rollOf: map[*facts.Machine]*Roll{m: roll}}
			if i >= 8-stopping {
				u.holds = []Hold{{Displaced: &Displaced{Pod: pod, Machine: m}, Budget: budget, Wait: Forever, Why: "no room"}}
			}
			updates = append(updates, u)
		}
		holds := outcomeOf(roll, updates).Holds
		if len(holds) != 1 || holds[0].Wait != want.wait || !strings.HasSuffix(holds[0].Why, want.why) {
			t.Errorf("with %d stopping orders, got %+v", stopping, holds)
		}
	}
}
