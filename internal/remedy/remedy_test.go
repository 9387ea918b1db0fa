package remedy

import (
	"reflect"
	"testing"
)

func TestOf(t *testing.T) {
	for name, tt := range map[string]struct {
		options  []Option
		summary  string
		commands []string
	}{
		"none":            {nil, "", []string{}},
		"one that is off": {[]Option{{}, Safe("Wait")}, "Wait.", []string{}},
		"steps":           {[]Option{Safe("Look", "a", "").Then("", "b").UndoneBy("c")}, "Look.", []string{"a && b"}},
		"mildest first": {
			[]Option{Destructive("Wipe", "w"), Safe("Look", "l"), Disruptive("Stop", "s"), Safe("Ask", "a")},
			"Look. Or: Ask. Or: Stop. Or: Wipe.", []string{"l", "a", "s", "w"},
		},
	} {
		if got := Of(tt.options...); got.Summary != tt.summary || !reflect.DeepEqual(got.Commands, tt.commands) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

func TestThenLeavesItsReceiverAlone(t *testing.T) {
	base := Safe("Look", "a", "b", "c")
	first, second := base.Then("d"), base.Then("e")
	if len(base.Commands) != 3 || first.Commands[3] != "d" || second.Commands[3] != "e" {
		t.Errorf("got %v, %v and %v", base.Commands, first.Commands, second.Commands)
	}
}
