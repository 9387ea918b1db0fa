package record

import (
	"slices"
	"testing"
)

func TestSelectionBecomesTheWordsOfACommand(t *testing.T) {
	for selection, want := range map[string][]string{
		"":                                     nil,
		"--outdated":                           {"--outdated"},
		"-l tier in (a, b-l),!old --zone a-1a": {"-l", "tier in (a, b-l),!old", "--zone", "a-1a"},
		"--machineset s --older-than 30d --outdated": {"--machineset", "s", "--older-than", "30d", "--outdated"},
		"--machineset s --server elsewhere":          {"--machineset", "s --server elsewhere"},
	} {
		if got := (Marker{Selection: selection}).SelectionFlags(); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", selection, got, want)
		}
	}
}

func TestMarkerHandsOnOnlyTheFlagsThatShapeARoll(t *testing.T) {
	marker := Marker{Options: []string{"--move-first", "--yes", "--server=elsewhere", "--parallel=2"}, Requester: Requester{Why: "OPS-1"}}
	if got := marker.ResumeFlags(); !slices.Equal(got, []string{"--move-first", "--parallel=2", "--reason=OPS-1"}) {
		t.Errorf("got %q", got)
	}
}
