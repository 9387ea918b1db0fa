package ctrllog

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

const drainError = `[error when evicting pods/"db-0" -n "shop": global timeout reached: 20s, ` +
	`error when waiting for pod "web-1" in namespace "shop" to terminate]`

var lines = map[string]Entry{
	`E0101 controller.go:1] a.b-1: failed to delete machine: a.b-1: reconciler failed: denied`: {
		Kind: DeleteFailed, Subject: "a.b-1", Detail: "a.b-1: reconciler failed: denied",
	},
	`E0101 controller.go:1] Failed to delete machine "m": Resource not found`: {
		Kind: DeleteFailed, Subject: "m", Detail: "Resource not found",
	},
	`E0101 drain_controller.go:1] m: failed to drain node for machine: ` + drainError: {
		Kind: DrainFailed, Subject: "m", Detail: drainError,
	},
	`Drain not permitted for node "n1": found other control plane node (n2) already cordoned`: {
		Kind: OtherCordoned, Subject: "n1", Detail: "n2",
	},
	`"Reconciler error" err="no \"x\" found" controller="machine" Machine="default/m"`: {
		Kind: ReconcileFailed, Subject: "m", Detail: `no "x" found`,
	},
	`I0101 controller.go:1] m: machine deletion successful`: {
		Kind: Deleted, Subject: "m",
	},
	`I0101 controller.go:1] m: reconciling machine triggers delete`: {},
}

func TestParse(t *testing.T) {
	for line, want := range lines {
		if got, _ := parse(line); got != want {
			t.Errorf("%s: got %+v", line, got)
		}
	}
}

func TestPodsOfAComplaint(t *testing.T) {
	const denial = `admission webhook "guard.example.com" denied the request: not now`
	for complaint, want := range map[string][]Pod{
		drainError: {{"shop", "db-0", false, "global timeout reached: 20s"}, {"shop", "web-1", true, ""}},
		`error when evicting pods/"db-0" -n "shop" (will retry after 5s): ` + denial: {{"shop", "db-0", false, denial}},
		"Drain not completed yet:\n* Pods shop/db-0, shop/db-1: failed to evict Pod, " + denial: {
			{"shop", "db-0", false, "failed to evict Pod, " + denial}, {"shop", "db-1", false, "failed to evict Pod, " + denial},
		},
	} {
		got := Pods(complaint)
		if !slices.Equal(got, want) {
			t.Fatalf("%s: got %+v", complaint, got)
		}
		if byWebhook := complaint != drainError; (got[0].Webhook() == "guard.example.com") != byWebhook || NamesCause(complaint) != byWebhook {
			t.Errorf("%s: webhook %q, names a cause: %v", complaint, got[0].Webhook(), NamesCause(complaint))
		}
	}
}

func TestBareRetry(t *testing.T) {
	for complaint, want := range map[string]bool{
		"requeue in: 20s": true, "w: reconciler failed to Delete machine: requeue in: 20s": true, "quota exceeded, requeue in: 20s": false,
	} {
		if Bare(complaint) != want {
			t.Errorf("%s: want %v", complaint, want)
		}
	}
}

func TestTailKeepsTheLatestAndStaysBounded(t *testing.T) {
	var log strings.Builder
	for i := range 3 * maxKept {
		fmt.Fprintf(&log, "2026-01-01T00:00:00Z m%d: failed to delete machine: old\n", i)
	}
	const latest = "2026-01-03T00:00:00Z m: failed to delete machine: new"
	log.WriteString(latest + "\n2026-01-02T00:00:00Z m: failed to delete machine: from the previous log, read later\n")
	var tail Tail
	err := tail.Consume(strings.NewReader(log.String()), nil)
	if kept := tail.Lines(); err != nil || len(kept) > maxKept || kept[len(kept)-1] != latest {
		t.Errorf("%v; kept %d lines, ending in %q", err, len(kept), kept[len(kept)-1])
	}
}

func FuzzConsume(f *testing.F) {
	for line := range lines {
		f.Add("2026-01-01T00:00:00Z " + line + "\r\n" + line)
	}
	f.Fuzz(func(t *testing.T, log string) {
		var tail Tail
		if err := tail.Consume(strings.NewReader(log), nil); err != nil {
			t.Fatal(err)
		}
		for _, line := range tail.Lines() {
			if entry, ok := parse(line); !ok || entry.Subject == "" || len(line) > maxLine {
				t.Fatalf("kept %q", line)
			}
		}
	})
}
