package e2e

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// These repeat the documented JSON, so that a renamed field fails a test.
type (
	ref     struct{ APIGroup, Kind, Namespace, Name, UID string }
	finding struct {
		Check, Severity, Message string
		Object                   ref
		Related                  []ref
		Remedy                   struct {
			Summary  string
			Commands []string
			Options  []option
		}
	}
	option struct {
		Summary, Risk  string
		Commands, Undo []string
	}
	report struct {
		APIVersion, Kind string
		Cluster          struct{ Server, InfraID, ClusterID, Platform string }
		Findings         []finding
		Results          []struct {
			Machine                      ref
			InstanceID, Message, Outcome string
			Successor                    ref
			StartedAt, FinishedAt        time.Time
		}
	}
	record struct {
		FormatVersion int       `json:"formatVersion"`
		Machine       ref       `json:"machine"`
		Provider      string    `json:"provider"`
		ProviderID    string    `json:"providerID"`
		InstanceID    string    `json:"instanceID"`
		Region        string    `json:"region"`
		InfraID       string    `json:"infraID"`
		ClusterID     string    `json:"clusterID"`
		Node          string    `json:"node"`
		Finalizers    []string  `json:"finalizers"`
		Reason        string    `json:"reason"`
		Why           string    `json:"why"`
		Zone          string    `json:"zone"`
		RecordedAt    time.Time `json:"recordedAt,omitzero"`
		RecordedBy    string    `json:"recordedBy"`
		State         string    `json:"state"`
		Lookup        struct {
			Name        string
			Addresses   []string
			Tags, Scope map[string]string
		} `json:"lookup"`
	}
)

func decode[T any](t *testing.T, result sandbox.Result) (document T) {
	t.Helper()
	if err := json.Unmarshal([]byte(result.Stdout), &document); err != nil {
		t.Fatalf("stdout is not one JSON document: %v%s", err, result)
	}
	return document
}

func asJSON(args ...string) []string { return append(args, "-o", "json") }

func (r report) find(check string) finding {
	if i := slices.IndexFunc(r.Findings, func(f finding) bool { return f.Check == check }); i >= 0 {
		return r.Findings[i]
	}
	return finding{}
}

// has returns a check's first finding, which must have this severity and say these things.
func (r report) has(t *testing.T, check, severity string, texts ...string) finding {
	t.Helper()
	f := r.find(check)
	if f.Severity != severity || slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.Message, text) }) {
		t.Fatalf("want %s %s that says %q, among %+v", severity, check, texts, r.Findings)
	}
	return f
}

// option returns the one whose summary says this.
func (f finding) option(t *testing.T, says string) option {
	t.Helper()
	i := slices.IndexFunc(f.Remedy.Options, func(o option) bool { return strings.Contains(o.Summary, says) })
	expect(t, i >= 0, "want an option that says %q, among %+v", says, f.Remedy.Options)
	return f.Remedy.Options[i]
}

// paste runs steps as one block, in which each must succeed.
func paste(shell *sandbox.Shell, steps []string) {
	shell.T.Helper()
	if len(steps) == 0 {
		shell.T.Fatalf("there is no step to paste")
	}
	shell.Paste("set -e\n" + strings.Join(steps, "\n"))
}

func (r report) outcomes() (all []string) {
	for _, result := range r.Results {
		all = append(all, result.Machine.Name+" "+result.Outcome)
	}
	return all
}

func records(t *testing.T, shell *sandbox.Shell, flags ...string) []record {
	t.Helper()
	return decode[struct{ Items []record }](t, shell.Plugin(asJSON(append([]string{"orphans", "list"}, flags...)...)...).Exits(0)).Items
}

func onlyRecord(t *testing.T, shell *sandbox.Shell) record {
	t.Helper()
	all := records(t, shell)
	if len(all) != 1 {
		t.Fatalf("want one record, got %+v", all)
	}
	return all[0]
}

// diagnosis runs doctor until a check's finding says these things.
func diagnosis(t *testing.T, shell *sandbox.Shell, check string, texts ...string) finding {
	t.Helper()
	var found finding
	defer func() {
		if t.Failed() {
			t.Logf("the last finding: %+v", found)
		}
	}()
	sandbox.Eventually(t, "doctor says "+strings.Join(texts, ", "), func() bool {
		for _, f := range decode[report](t, shell.Plugin(asJSON("doctor")...)).Findings {
			if f.Check != check {
				continue
			}
			found = f
			if !slices.ContainsFunc(texts, func(text string) bool { return !strings.Contains(f.Message, text) }) {
				return true
			}
		}
		return false
	})
	return found
}

func expect(t *testing.T, holds bool, format string, args ...any) {
	t.Helper()
	if !holds {
		t.Fatalf(format, args...)
	}
}

func equal[T comparable](t *testing.T, got []T, want ...T) {
	t.Helper()
	expect(t, slices.Equal(got, want), "got %v, want %v", got, want)
}
