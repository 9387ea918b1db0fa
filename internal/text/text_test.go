package text

import (
	"strings"
	"testing"
	"time"
)

func TestWording(t *testing.T) {
	letters := strings.Split("abcdefg", "")
	for _, tt := range []struct{ got, want string }{
		{Count(0, "pod"), "0 pods"},
		{Count(1, "pod"), "1 pod"},
		{List(nil), ""},
		{List(letters[:5]), "a, b, c, d, e"},
		{List(letters), "a, b, c, d, e and 2 more"},
		{Duration(-time.Hour), "0s"},
		{Duration(150 * time.Second), "2m30s"},
		{Moment(time.Date(2026, 1, 1, 0, 30, 0, 0, time.FixedZone("CET", 3600))), "2025-12-31 23:30:00 UTC"},
		{Clip(" a\n"), "a"},
		{Clip(strings.Repeat("a", 600)), strings.Repeat("a", 600)},
		{Clip(strings.Repeat("a", 599) + "é"), strings.Repeat("a", 300) + "…" + strings.Repeat("a", 298) + "é"},
	} {
		if tt.got != tt.want {
			t.Errorf("got %q, want %q", tt.got, tt.want)
		}
	}
}

func TestNearest(t *testing.T) {
	candidates := []string{"delete", "replace", "etcd-quorum", "pdb-blocks", "pdb-overlap"}
	for word, want := range map[string]string{
		"delte": "delete", "REPLCAE": "replace", "quorum": "etcd-quorum", "pdb": "", "qu": "", "status": "", "": "",
	} {
		if got := Nearest(word, candidates); got != want {
			t.Errorf("%q: got %q, want %q", word, got, want)
		}
	}
}
