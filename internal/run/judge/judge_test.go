package judge

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func finding(check string, severity model.Severity, machine string, related ...model.Ref) model.Finding {
	return model.Finding{Check: check, Severity: severity, Object: model.Ref{UID: machine}, Related: related, Ignored: true}
}

func pod(name string) model.Ref    { return model.Ref{Kind: "Pod", Name: name} }
func budget(name string) model.Ref { return model.Ref{Kind: "PodDisruptionBudget", Name: name} }

func TestWhatWasLetPassCoversOnlyItsOwnCause(t *testing.T) {
	s := &facts.Snapshot{}
	j := New(model.Plan{Findings: []model.Finding{
		finding("etcd-quorum", model.Error, "a"),
		finding("pdb", model.Error, "a", budget("db"), pod("db-1")),
		finding("unmanaged-pod", model.Error, "a", pod("debug")),
		finding("local-volume", model.Warning, "a"),
	}}, s, nil)
	for name, c := range map[string]struct {
		later model.Finding
		want  bool
	}{
		"the same":                   {finding("etcd-quorum", model.Error, "a"), true},
		"milder":                     {finding("etcd-quorum", model.Warning, "a"), true},
		"on another Machine":         {finding("etcd-quorum", model.Error, "b"), false},
		"the same budget, elsewhere": {finding("pdb", model.Error, "b", budget("db"), pod("db-2")), true},
		"another budget":             {finding("pdb", model.Error, "a", budget("web")), false},
		"one more bare pod":          {finding("unmanaged-pod", model.Error, "a", pod("debug"), pod("backup")), false},
		"a warning become an error":  {finding("local-volume", model.Error, "a"), false},
	} {
		if got := j.covers(s, c.later); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestIgnoreVouchesUnseenOnlyForMorePods(t *testing.T) {
	s := &facts.Snapshot{}
	j := New(model.Plan{Findings: []model.Finding{finding("drain-skipped", model.Warning, "a", pod("web"))}}, s, nil)
	for name, c := range map[string]struct {
		later model.Finding
		want  bool
	}{
		"a bare pod":                {finding("unmanaged-pod", model.Error, "a", pod("runner")), true},
		"a warning become an error": {finding("drain-skipped", model.Error, "a", pod("web")), false},
		"another budget":            {finding("pdb", model.Error, "a", budget("db"), pod("db-1")), false},
		"quorum":                    {finding("etcd-quorum", model.Error, "a"), false},
	} {
		if got := j.mayPassUnseen(s, c.later); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}

func TestOnlyEvidenceThatThePlanHadIsMissed(t *testing.T) {
	gap := func(evidence facts.Evidence) facts.Gap {
		return facts.Gap{Evidence: evidence, Reason: "forbidden", Advisory: evidence == facts.EvidenceLog}
	}
	j := New(model.Plan{}, &facts.Snapshot{Gaps: []facts.Gap{gap(facts.EvidenceBudgets)}}, nil)
	got := j.NewGaps(&facts.Snapshot{Gaps: []facts.Gap{gap(facts.EvidenceBudgets), gap(facts.EvidenceLog), gap(facts.EvidenceNodes)}})
	if len(got) != 1 || got[0].Evidence != facts.EvidenceNodes {
		t.Errorf("got %v", got)
	}
}
