package print

import (
	"slices"
	"strings"
	"testing"

	"github.com/creack/pty"
)

func TestWrapWords(t *testing.T) {
	for s, want := range map[string][]string{
		"":                     {""},
		"aaaa bbbbb":           {"aaaa bbbbb"},
		"aaaaa  bbbbb":         {"aaaaa", "bbbbb"},
		"日本語 日本語":              {"日本語", "日本語"},
		"a a-very-long-name b": {"a", "a-very-long-name", "b"},
		"a-very-long-name another-long-name aaaaa bbbbb": {"a-very-long-name", "another-long-name", "aaaaa", "bbbbb"},
	} {
		if got := wrapWords(s, 10); !slices.Equal(got, want) {
			t.Errorf("%q: got %q, want %q", s, got, want)
		}
	}
}

func TestTableFitsTheTerminal(t *testing.T) {
	const why, longWord = "nothing shows whose it was", "a-name-that-is-wider-than-its-column"
	for _, c := range []struct {
		columns         uint16
		name, why, want string
	}{
		{0, "worker", why, "NAME     ZONE   WHY\nworker   east   " + why},
		{43, "worker", why, "NAME     ZONE   WHY\nworker   east   " + why},
		{42, "worker", why, "NAME     WHY\nworker   " + why},
		{42, "日本語", why, "NAME     WHY\n日本語   " + why},
		{29, "worker", why, "NAME\nworker\n  why: nothing shows whose\n  it was"},
		{29, "worker", "see " + longWord, "NAME\nworker\n  why: see\n  " + longWord},
		{31, "worker", "Ready,SchedulingDisabled", "NAME     ZONE   WHY\nworker   east   Ready,Cordoned"},
	} {
		var out strings.Builder
		p := New(&out, Human)
		if c.columns > 0 {
			keyboard, tty, err := pty.Open()
			if err != nil {
				t.Skip("there is no terminal:", err)
			}
			t.Cleanup(func() { _, _ = tty.Close(), keyboard.Close() })
			if err := pty.Setsize(tty, &pty.Winsize{Cols: c.columns}); err != nil {
				t.Fatal(err)
			}
			p.terminal = tty
		}
		p.table([][]string{{"NAME", "ZONE", "WHY"}, {c.name, "east", c.why}}, "ABSENT", "ZONE")
		if out.String() != c.want+"\n" {
			t.Errorf("%d columns: got\n%swant\n%s", c.columns, &out, c.want)
		}
	}
}
