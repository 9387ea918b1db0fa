package print

import (
	"encoding/json"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var update = flag.Bool("update", false, "rewrite the golden documents in testdata/current")

var (
	worker = model.Ref{APIGroup: "machine.openshift.io", Kind: "Machine", Namespace: "openshift-machine-api", Name: "worker", UID: "uid"}
	shop   = model.Cluster{
		Server: "https://api.shop.example", InfraID: "shop-k7x2p", ClusterID: "id", Platform: "AWS", Region: "us-east-2", Version: "4.20.2",
	}
	newYear = time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
)

func fullRecord() model.Record {
	return model.Record{
		FormatVersion: 1, Machine: worker, Provider: "aws", ProviderID: "aws:///us-east-2a/i-1", InstanceID: "i-1",
		Region: "us-east-2", Zone: "us-east-2a",
		InfraID: shop.InfraID, ClusterID: shop.ClusterID, Node: "node", Finalizers: []string{"machine.machine.openshift.io"},
		Lookup: model.Lookup{
			Name: "worker", Addresses: []string{"10.0.0.1"},
			Tags: map[string]string{"Name": "worker"}, Scope: map[string]string{"project": "shop"},
		},
		Reason: "forced", RecordedAt: newYear, RecordedBy: "admin", State: model.StateRecorded, UpdatedAt: newYear,
		Server: shop.Server, ServerCA: "sha256:00",
		Why: "OPS-1", UpdatedBy: "admin", UpdatedWhy: "OPS-2", Leftovers: []model.Leftover{{Kind: "Node", ID: "node", Name: "node"}},
	}
}

func fullReport() model.Report {
	finding := model.Finding{
		Check: "pdb-blocks-drain", Severity: model.Error, Object: worker, Message: "Blocked.", Ignored: true,
		Related: []model.Ref{{APIGroup: "policy", Kind: "PodDisruptionBudget", Namespace: "shop", Name: "db"}},
		Remedy: model.Remedy{Summary: "Mend it:", Commands: []string{"oc get pods"}, Options: []model.Option{
			{Summary: "Mend it", Risk: model.Safe, Commands: []string{"oc get pods"}, Undo: []string{"oc get nodes"}},
		}},
	}
	result := model.Result{Machine: worker, InstanceID: "i-1", Message: "done", Outcome: model.Forced, Record: new(fullRecord())}
	result.Successor, result.StartedAt, result.FinishedAt = &worker, newYear, newYear
	return model.Report{Cluster: shop, Machines: 1, Findings: []model.Finding{finding}, Results: []model.Result{result}}
}

func fullDiagnosis() model.Report {
	report, whole := fullReport(), &model.Tally{Good: 3, Total: 3}
	report.Survey = &model.Survey{CapturedAt: newYear, Machines: whole, Nodes: whole, Etcd: whole, Sets: whole}
	return report
}

func fullListed() model.Listed {
	return model.Listed{
		Machine: worker, Set: "workers", Zone: "us-east-2a", InstanceType: "m6i.large", InstanceID: "i-1",
		Phase: "Running", Node: "node", NodeStatus: "Ready",
		Outdated:  []model.Drift{{Field: "instanceType", From: "m6i.large", To: "m7i.large"}},
		CreatedAt: newYear, Age: time.Hour, Drain: &model.Outlook{Verdict: model.VerdictRefused, Pods: 12, Checks: []string{"pdb-blocks-drain"}},
	}
}

// documents has each kind of document with every field set, and the lists also empty.
var documents = map[string]func(*Printer){
	"report": func(p *Printer) { p.Report(fullReport(), false) },
	"report-empty": func(p *Printer) {
		p.Report(model.Report{Findings: []model.Finding{}, Results: []model.Result{}}, false)
	},
	"diagnosis":      func(p *Printer) { p.Diagnosis(fullDiagnosis()) },
	"machines":       func(p *Printer) { p.Machines([]model.Listed{fullListed()}, ListStyle{}) },
	"machines-none":  func(p *Printer) { p.Machines(nil, ListStyle{}) },
	"orphans":        func(p *Printer) { p.OrphanList([]model.Record{fullRecord()}, nil) },
	"orphans-none":   func(p *Printer) { p.OrphanList(nil, nil) },
	"orphans-unread": func(p *Printer) { p.OrphanList(nil, []string{"you lack the right to list configmaps"}) },
	"version":        func(p *Printer) { p.Version("v0.1.0", "go1.26", "linux/amd64") },
	"checks": func(p *Printer) {
		p.Checks([]model.Check{{ID: "no-node", Group: "Machine", Summary: "No node", Explanation: "Info."}}, false)
	},
}

func printJSON(name string) string {
	var out strings.Builder
	documents[name](New(&out, JSON))
	return out.String()
}

func TestDocumentsMatchTheirGoldenFiles(t *testing.T) {
	for name := range documents {
		path := filepath.Join("testdata", "current", name+".json")
		if *update {
			if err := os.WriteFile(path, []byte(printJSON(name)), 0o644); err != nil {
				t.Fatal(err)
			}
		}
		if golden, _ := os.ReadFile(path); string(golden) != printJSON(name) {
			t.Errorf("%s differs; if that is meant, run make docs. It is now:\n%s", path, printJSON(name))
		}
	}
}

// testdata/released is what users' scripts read. It must never be edited.
func TestDocumentsKeepEveryReleasedField(t *testing.T) {
	paths, _ := filepath.Glob("testdata/released/*.json")
	if len(paths) == 0 {
		t.Fatal("the released documents are missing")
	}
	for _, path := range paths {
		data, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		now := fields(t, printJSON(strings.TrimSuffix(filepath.Base(path), ".json")))
		for field, released := range fields(t, string(data)) {
			if value, kept := now[field]; !kept || !reflect.DeepEqual(value, released) {
				t.Errorf("%s: %s was %v, and is now %v", path, field, released, value)
			}
		}
	}
}

// fields flattens a document. Unlike decoding into a struct, that tells upper case from lower.
func fields(t *testing.T, document string) map[string]any {
	var root any
	if err := json.Unmarshal([]byte(document), &root); err != nil {
		t.Fatal(err)
	}
	flat := map[string]any{}
	var walk func(path string, value any)
	walk = func(path string, value any) {
		switch value := value.(type) {
		case map[string]any:
			flat[path] = "an object"
			for key, child := range value {
				walk(path+"."+key, child)
			}
		case []any:
			flat[path] = fmt.Sprint("a list of ", len(value))
			for i, child := range value {
				walk(fmt.Sprintf("%s[%d]", path, i), child)
			}
		default:
			flat[path] = value
		}
	}
	walk("", root)
	return flat
}
