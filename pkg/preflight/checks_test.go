package preflight_test

import (
	"flag"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// pair is a cluster on which a check fires, and a look-alike on which it must be milder or silent.
type pair struct {
	check, name string
	// targets are separated by spaces; none means doctor.
	targets string
	// build makes the faulty cluster if bad, and else its look-alike.
	build            func(f *fixture, bad bool)
	fires, otherwise model.Severity
	says             string
	// offers is in the faulty cluster's remedy, and never in none of its options.
	offers, never string
}

func allPairs() []pair {
	return slices.Concat(machinePairs, schedulerPairs, nodePairs, joinPairs, providerPairs, strengthPairs, controlPlanePairs, drainPairs, dataPairs, jobPairs, fleetPairs, healthCheckPairs, setPairs, stuckPairs, operatorPairs, webhookPairs, causePairs, guardPairs, rollPairs, movePairs, successorPairs, masterPairs, accountPairs, updatePairs)
}

// advising adds what the remedy must and must not hold.
func (p pair) advising(offers, never string) pair {
	p.offers, p.never = offers, never
	return p
}

func either[T any](bad bool, ifBad, ifNot T) T {
	if bad {
		return ifBad
	}
	return ifNot
}

func TestChecksFireAndStayQuiet(t *testing.T) {
	for _, p := range allPairs() {
		t.Run(p.check+" "+p.name, func(t *testing.T) {
			for _, bad := range []bool{true, false} {
				f := healthy()
				p.build(f, bad)
				findings := f.run(strings.Fields(p.targets)...)
				var worst model.Finding
				if i := slices.IndexFunc(findings, func(f model.Finding) bool { return f.Check == p.check }); i >= 0 {
					worst = findings[i]
				}
				if want := either(bad, p.fires, p.otherwise); worst.Severity != want || bad && !strings.Contains(worst.Message, p.says) {
					t.Errorf("with bad=%v, want %q that says %q, got %q: %s", bad, want, p.says, worst.Severity, worst.Message)
				}
				remedy := fmt.Sprint(worst.Remedy.Options)
				if bad && (!strings.Contains(remedy, p.offers) || p.never != "" && strings.Contains(remedy, p.never)) {
					t.Errorf("want %q and not %q among the options %s", p.offers, p.never, remedy)
				}
			}
		})
	}
}

func TestEveryCheckHasAPair(t *testing.T) {
	for _, check := range preflight.Checks() {
		if !slices.ContainsFunc(allPairs(), func(p pair) bool { return p.check == check.ID }) {
			t.Errorf("%s has no test", check.ID)
		}
	}
}

func TestACheckThatCanStopADeletionSaysSo(t *testing.T) {
	for _, p := range allPairs() {
		stops := p.fires == model.Error && p.targets != "" && p.check != checkid.Unchecked
		if stops && !preflight.Refuses(p.check) {
			t.Errorf("%s raises an error, and would let --yes pass what it cannot read", p.check)
		}
	}
}

// Scripts name these in --ignore and in filters, so none may ever be renamed or dropped.
const releasedChecks = `hosts-controller missing-provider-spec missing-labels missing-finalizer no-node lifecycle-hook controller-down
missing-reference baremetal-host deletion-stuck force-unsafe unchecked operation-abandoned etcd-quorum control-plane-replacement
control-plane-cordoned skip-drain-hooks pdb-blocks-drain pdb-overlap no-room pod-stuck pod-returns last-replica drain-skipped local-volume
attached-volume unmanaged-pod emptydir-data machine-failed node-missing node-without-machine duplicate-instance foreign-cluster paused
open-orphan mhc-strategy mhc-blocked mhc-selector mhc-overlap mhc-conditions mhc-impact will-be-replaced scale-down-ambiguous autoscaler-conflict
node-unhealthy provider-error etcd-degraded set-short master-successor eviction-webhook move-first machine-outdated
etcd-revision api-load-balancer etcd-backup node-unlinked remediation-loop unsettled update-blocked update-stuck node-cordoned
job-interrupted`

func TestReleasedChecksRemain(t *testing.T) {
	for id := range strings.FieldsSeq(releasedChecks) {
		if !slices.ContainsFunc(preflight.Checks(), func(c model.Check) bool { return c.ID == id }) {
			t.Errorf("%s is gone", id)
		}
	}
}

var update = flag.Bool("update", false, "rewrite docs/checks.md")

func TestChecksPageIsCurrent(t *testing.T) {
	const path = "../../docs/checks.md"
	page, group := "# Checks\n\n`oc machine checks ID` explains when a check warns and when it refuses. `make docs` generates this page.\n", ""
	for _, check := range preflight.Checks() {
		if check.Group != group {
			group = check.Group
			page += "\n## " + group + "\n\n"
		}
		page += fmt.Sprintf("- `%s`: %s\n", check.ID, check.Summary)
	}
	if *update {
		if err := os.WriteFile(path, []byte(page), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	if current, _ := os.ReadFile(path); string(current) != page {
		t.Error("docs/checks.md is out of date; run make docs")
	}
}
