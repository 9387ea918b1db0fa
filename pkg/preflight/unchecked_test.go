package preflight_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// withholdings take from a snapshot what only one kind of evidence could have put there.
var withholdings = map[facts.Evidence]func(*fixture){
	facts.EvidenceIdentity:        func(f *fixture) { f.Cluster = model.Cluster{} },
	facts.EvidenceSets:            func(f *fixture) { f.Sets = nil },
	facts.EvidenceHealthChecks:    func(f *fixture) { f.HealthChecks = nil },
	facts.EvidenceHosts:           func(f *fixture) { f.Hosts = nil },
	facts.EvidencePlacement:       func(f *fixture) { f.Places = nil },
	facts.EvidenceController:      func(f *fixture) { f.Controller = facts.Controller{} },
	facts.EvidenceLog:             func(f *fixture) { f.Controller.Log = nil },
	facts.EvidenceVoters:          func(f *fixture) { f.ControlPlane.Voters, f.ControlPlane.NonVoters = nil, nil },
	facts.EvidenceAPIServers:      func(f *fixture) { f.ControlPlane.APIServers = nil },
	facts.EvidenceEvents:          func(f *fixture) { f.Events = nil },
	facts.EvidenceRecords:         func(f *fixture) { f.Records = nil },
	facts.EvidenceNodes:           func(f *fixture) { f.Nodes = nil },
	facts.EvidencePods:            func(f *fixture) { f.Pods = nil },
	facts.EvidenceBudgets:         func(f *fixture) { f.Budgets = nil },
	facts.EvidenceWorkloads:       func(f *fixture) { f.Workloads = nil },
	facts.EvidenceVolumes:         func(f *fixture) { f.Volumes = nil },
	facts.EvidenceWebhooks:        func(f *fixture) { f.Webhooks = nil },
	facts.EvidenceVirtualMachines: func(f *fixture) { f.VirtualMachines = nil },
	facts.EvidenceJoinRequests:    func(f *fixture) { f.JoinRequests = nil },
	facts.EvidenceConfigPools:     func(f *fixture) { f.ConfigPools = nil },
	facts.EvidenceAttachLimits:    func(f *fixture) { f.AttachLimits = nil },
	facts.EvidenceJobs:            func(f *fixture) { f.Jobs = nil },
	facts.EvidenceQuotas:          func(f *fixture) { f.Quotas = nil },
	facts.EvidenceDeployments:     func(f *fixture) { f.Deployments = nil },
}

func stopsNaming(findings []model.Finding, check, right string) bool {
	return slices.ContainsFunc(findings, func(f model.Finding) bool {
		isCause := f.Check == check || strings.Contains(f.Message, right)
		return f.Severity == model.Error && isCause
	})
}

func TestNoErrorPassesUnattendedForLackOfARight(t *testing.T) {
	for _, p := range allPairs() {
		if p.fires != model.Error || p.targets == "" {
			continue
		}
		for evidence, withhold := range withholdings {
			f := healthy()
			p.build(f, true)
			withhold(f)
			right := "you may not list " + string(evidence)
			f.Gaps = slices.Insert(f.Gaps, 0, facts.Gap{Evidence: evidence, Reason: right})
			f.intent.Unattended = true
			if !stopsNaming(f.run(strings.Fields(p.targets)...), p.check, right) {
				t.Errorf("%s %s: without %s, --yes passes, or no error names the right", p.check, p.name, evidence)
			}
		}
	}
}

func TestAnUnreadClusterMightSkipTheDrain(t *testing.T) {
	for _, works := range []bool{true, false} {
		f := healthy()
		f.pod()
		if !works {
			f.unplug("w0")
		}
		f.Gaps = []facts.Gap{{Evidence: facts.EvidenceReferences, Reason: "you may not list clusters"}}
		f.intent.Unattended = true
		if stops := stopsNaming(f.run("w0"), "", "you may not list clusters"); stops != works {
			t.Errorf("with a node that works=%v, the run stops=%v", works, stops)
		}
	}
}
