package e2e

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/shop"
)

var (
	consoleBlock = regexp.MustCompile("(?s)```console\n(.*?)```")
	typedCommand = regexp.MustCompile(`(?m)^\$ `)
	// question has a prompt, and then what the admin types.
	question = regexp.MustCompile(`(?m)(\[y/N\]|type \S+:) (\S+)$`)
	// varying is what differs between two runs: times, durations, Nodes, instances, and the random end of a name.
	varying = regexp.MustCompile(`\d{4}-\d\d-\d\d|T?\d\d:\d\d:\d\d(\.\d+)?|\b(\d+[smhd])+\b|ip-[\d-]+|i-[0-9a-f]{17}|(-[0-9a-z]{8,10})?-[0-9a-z]{5}\b`)
)

// exchange is one command of a transcript, and what it is shown to print.
type exchange struct{ command, shown string }

func transcriptOf(t *testing.T, path string) (all []exchange) {
	page, err := os.ReadFile(path)
	sandbox.Must(t, err)
	for _, block := range consoleBlock.FindAllStringSubmatch(string(page), -1) {
		for _, text := range typedCommand.Split(block[1], -1)[1:] {
			command, shown, _ := strings.Cut(text, "\n")
			all = append(all, exchange{command, shown})
		}
	}
	return all
}

func (e exchange) play(shell *sandbox.Shell) string {
	terminal := shell.StartTerminal(80, "bash", "-c", `cd && `+e.command)
	if asked := question.FindStringSubmatch(e.shown); asked != nil {
		terminal.Await(asked[1])
		terminal.Type(asked[2] + "\n")
	}
	return strings.Join(sandbox.Screen(sandbox.Colour.ReplaceAllString(terminal.Wait().Stdout, "")), "\n")
}

// missingFrom returns the first passage that a screen lacks. Only an ellipsis may stand for words that are left out.
func (e exchange) missingFrom(screen string) string {
	steady := func(text string) string {
		return strings.Join(strings.Fields(varying.ReplaceAllString(text, "*")), " ")
	}
	rest, passages := steady(screen), strings.Split(e.shown, "…")
	for i, passage := range passages {
		before, after, found := strings.Cut(rest, steady(passage))
		endsEarly := i == len(passages)-1 && steady(passage) != "" && after != ""
		if !found || i == 0 && before != "" || endsEarly {
			return passage
		}
		rest = after
	}
	return ""
}

func TestManualShowsWhatTheCommandsPrint(t *testing.T) {
	t.Parallel()
	paths, err := filepath.Glob(filepath.Join(sandbox.Root(), "docs", "*.md"))
	sandbox.Must(t, err)
	var played []string
	for _, path := range paths {
		page, transcript := strings.TrimSuffix(filepath.Base(path), ".md"), transcriptOf(t, path)
		if len(transcript) == 0 {
			continue
		}
		played = append(played, page)
		t.Run(page, func(t *testing.T) {
			t.Parallel()
			shell := shop.Page(t, openShiftPlanes.borrow(t), page).Shell
			for _, e := range transcript {
				screen := e.play(shell)
				if missing := e.missingFrom(screen); missing != "" {
					t.Errorf("$ %s\ndoes not print:\n%s\nbut:\n%s", e.command, missing, screen)
				}
			}
		})
	}
	equal(t, slices.Sorted(slices.Values(played)), shop.Pages()...)
}
