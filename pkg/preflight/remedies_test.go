package preflight_test

import (
	"encoding/json"
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var causePairs = []pair{
	stuck("a budget on a dead node", "Node w0 is unreachable", facts.StageDrain, func(f *fixture, bad bool) {
		pod := f.app("db", "w0")[0]
		pod.Status.Conditions, pod.OwnerReferences[0].Kind, f.Workloads[1].Kind = nil, "StatefulSet", "StatefulSet"
		f.unplug("w0")
		f.protect("db", 1, pod).Spec.UnhealthyPodEvictionPolicy = new(either(bad, policyv1.IfHealthyBudget, policyv1.AlwaysAllow))
	}).advising("AlwaysAllow", "scale"),
	stuck("a DaemonSet's volume", "DaemonSet", facts.StageVolumes, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageVolumes, either(bad, time.Hour, time.Minute))
		f.m("w0").API.SkipVolumeWaitAnnotation = "skip-volumes"
		pod := f.pod()
		pod.OwnerReferences[0].Kind, pod.Spec.Volumes = "DaemonSet", mounts("data")
	}).advising("skip-volumes=", ""),
	stuck("an add-on's finalizer", "add-on", facts.StageInstance, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageInstance, either(bad, time.Hour, time.Minute))
		f.infra("example.com/routes")
	}).advising("/metadata/finalizers/0", ""),
	stuck("an add-on's finalizer beside the provider's", "", facts.StageInstance, func(f *fixture, bad bool) {
		f.deleting("w0", facts.StageInstance, either(bad, time.Hour, time.Minute))
		f.infra("example.com/routes", "awsmachine.infrastructure.cluster.x-k8s.io")
	}).advising("", "/metadata/finalizers"),
	stuck("a paused InfraMachine", "", facts.StageInstance, func(f *fixture, bad bool) {
		infra := f.infra("awsmachine.infrastructure.cluster.x-k8s.io")
		infra.PausedBy, infra.Stuck = either(bad, "cluster.x-k8s.io/paused", ""), bad
	}).advising("cluster.x-k8s.io/paused-", ""),
	stuck("a passing error before a lasting budget", "leader changed. Besides: Budget shop/web", facts.StageDrain, func(f *fixture, bad bool) {
		f.protect("web", either[int32](bad, 2, 1), f.app("web", "w0", "w1")...)
		f.log(0, `drain failed for machine "w0": error when evicting pods/"web-0" -n "shop": etcdserver: leader changed`)
	}).advising("Lift the budget", ""),
	stuck("a refused cordon", "cannot begin, says the controller: unable to cordon", facts.StageDrain, func(f *fixture, bad bool) {
		f.protect("web", either[int32](bad, 2, 1), f.app("web", "w0", "w1")...)
		f.log(0, "w0: failed to drain node for machine: unable to cordon node: denied")
	}),
	{check: "pod-stuck", name: "no way past the budget", targets: "w0", fires: model.Warning, never: "--force",
		build: only(func(f *fixture) { f.pod().Spec.TerminationGracePeriodSeconds = new(int64(1800)) })},
	{check: "unchecked", name: "vSphere may or may not detach", targets: "w0", fires: model.Error, says: "detaches volumes first", build: func(f *fixture, bad bool) {
		f.Cluster.Version = either(bad, "4.12.0", "4.13.0")
		f.intent.Unattended, f.intent.SkipDrain, f.m("w0").Instance.Provider = true, true, "vsphere"
		f.Nodes["w0"].Status.VolumesAttached = []corev1.AttachedVolume{{Name: "disk-1"}}
	}},
	stuck("Azure at work", "AuthorizationFailed", facts.StageInstance, func(f *fixture, bad bool) {
		f.m("w0").Instance.Provider = "azure"
		f.log(0, "w0: failed to delete machine: "+either(bad, "AuthorizationFailed", "requeue in: 20s"))
	}),
	{check: "machine-failed", name: "or deleting", fires: model.Warning, otherwise: model.Info, offers: "machine delete w0", build: func(f *fixture, bad bool) {
		f.m("w0").Error = "gone"
		if !bad {
			f.deleting("w0", facts.StageInstance, 0)
		}
	}},
	{check: "node-without-machine", name: "stranded", fires: model.Warning, offers: "delete nodes/stray", build: only(func(f *fixture) {
		f.strayNode()
		f.unplug("stray")
	})},
	{check: "node-without-machine", name: "running", fires: model.Warning, offers: "scan --record", never: "delete nodes", build: only(func(f *fixture) { f.strayNode() })},
	{check: "node-without-machine", name: "on GCP", fires: model.Warning, offers: "scan --record",
		build: only(func(f *fixture) { f.strayNode().Spec.ProviderID = "gce://shop/europe-west1-b/stray" })},
	{check: "node-without-machine", name: "on Nutanix", fires: model.Warning, offers: "acli vm.get", never: "scan",
		build: only(func(f *fixture) { f.strayNode().Spec.ProviderID = "nutanix://stray" })},
	heldByADisk("4.13.0").advising("--skip-drain", ""),
	heldByADisk("4.12.0").advising("", "--skip-drain"),
	heldByADisk("4.10.0").advising("", "--skip-drain"),
	{check: "deletion-stuck", name: "forced already", targets: "w0", fires: model.Warning, otherwise: model.Info, never: "--force-finalizers", build: func(f *fixture, bad bool) {
		f.intent.Force = true
		f.deleting("w0", facts.StageInstance, either(bad, time.Hour, time.Minute))
	}},
	{check: "force-unsafe", name: "before the drain", targets: "w0", fires: model.Error, says: "yet to be drained", build: func(f *fixture, bad bool) {
		f.intent.Force = true
		f.app("web", either(bad, "w0", "w1"))
	}},
	{check: "scale-down-ambiguous", name: "failed siblings", targets: "w0 w1", fires: model.Error, says: "w2 has failed", build: func(f *fixture, bad bool) {
		f.intent.Operation = model.ScaleDown
		f.m("w0").Error, f.m(either(bad, "w2", "w1")).Error = "gone", "gone"
	}},
}

// heldByADisk is a VM on vSphere, whose provider detaches disks itself only from 4.13.
func heldByADisk(release string) pair {
	return stuck("a disk on "+release, "additional attached disks", facts.StageInstance, func(f *fixture, bad bool) {
		f.Cluster.Version, f.m("w0").Instance.Provider = release, "vsphere"
		f.log(0, "w0: failed to delete machine: "+either(bad, "additional attached disks detected", "requeue in: 20s"))
	})
}

func (f *fixture) infra(finalizers ...string) *facts.Infra {
	ref := model.Ref{APIGroup: "infrastructure.cluster.x-k8s.io", Kind: "AWSMachine", Namespace: f.Namespace, Name: "w0"}
	f.m("w0").Infra = &facts.Infra{Ref: ref, Finalizers: finalizers, DeletedAt: now}
	return f.m("w0").Infra
}

// loseMaster leaves etcd with two healthy members, and its budget with no guard to spare.
func (f *fixture) loseMaster(name string) {
	f.unplug(name)
	f.ControlPlane.Available, f.ControlPlane.Unhealthy = 2, []string{name}
	f.ControlPlane.Message = "2 of 3 members are available, " + name + " is unhealthy"
	guards := f.app("openshift-etcd/guard", "m0", "m1", "m2")
	for _, pod := range guards {
		pod.OwnerReferences = nil
		if pod.Spec.NodeName == name {
			pod.Status.Conditions = nil
		}
	}
	f.protect("etcd-guard-pdb", 2, guards...)
}

var guardPairs = []pair{
	{check: "etcd-quorum", name: "points at the unhealthy master", targets: "m0", fires: model.Error, offers: "machine replace m1", never: "--ignore",
		build: only(func(f *fixture) { f.loseMaster("m1") })},
	{check: "pdb-blocks-drain", name: "etcd's guard", targets: "m0", fires: model.Error, says: "must stay as it is", offers: "machine replace m1", never: patchesBudget,
		build: only(func(f *fixture) {
			f.ControlPlane.Idle = "Inactive"
			f.loseMaster("m1")
		})},
	{check: "deletion-stuck", name: "etcd's hook", fires: model.Warning, otherwise: model.Info, says: "m0 is unhealthy", never: "--force-finalizers",
		build: func(f *fixture, bad bool) {
			f.loseMaster("m0")
			f.deleting("m0", facts.StagePreDrainHook, either(bad, 2*time.Hour, time.Minute))
		}},
	{check: "deletion-stuck", name: "a master's drain", fires: model.Warning, otherwise: model.Info, never: "--skip-drain", build: func(f *fixture, bad bool) {
		f.deleting("m0", facts.StageDrain, either(bad, 2*time.Hour, time.Minute))
		f.m("m0").Hooks = nil
		if bad {
			f.loseMaster("m1")
		}
	}},
}

// everyOption returns what all the faulty clusters offer.
func everyOption(t *testing.T) []model.Option {
	rank := map[model.Risk]int{model.Safe: 1, model.Disruptive: 2, model.Destructive: 3}
	var all []model.Option
	for _, p := range allPairs() {
		f := healthy()
		p.build(f, true)
		for _, finding := range f.run(strings.Fields(p.targets)...) {
			options := finding.Remedy.Options
			if !slices.IsSortedFunc(options, func(a, b model.Option) int { return rank[a.Risk] - rank[b.Risk] }) {
				t.Errorf("%s %s: the riskier must come later: %v", p.check, p.name, options)
			}
			all = append(all, options...)
		}
	}
	return all
}

func TestDestructiveOptionsSayWhatIsLostAndNoneWeakensAGuard(t *testing.T) {
	loss := regexp.MustCompile(`lost|losing|local data|their data|corrupt`)
	weakening := regexp.MustCompile(`(patch|delete) poddisruptionbudgets\S*guard|EtcdQuorumOperator|--ignore \S*etcd`)
	for _, option := range everyOption(t) {
		if option.Risk == model.Destructive && !loss.MatchString(option.Summary) {
			t.Errorf("it does not say what is lost: %s", option.Summary)
		}
		if slices.ContainsFunc(option.Commands, weakening.MatchString) {
			t.Errorf("it weakens a guard: %v", option)
		}
	}
}

// The end-to-end tests paste them at a real server. Here the programs only check that every patch arrives as JSON.
func TestEveryStepAndUndoSurvivesTheShell(t *testing.T) {
	script := `set -e
oc() { while [ $# -gt 0 ]; do case $1 in -p) printf '%s\n' "$2" >&3;; jsonpath=*) echo '{}';; esac; shift; done; }
acli() { :; }; virtctl() { :; }; aws() { :; }; govc() { :; }; az() { :; }
exec 3>&1
`
	for _, option := range everyOption(t) {
		script += strings.Join(slices.Concat(option.Commands, option.Undo), "\n") + "\n"
	}
	patches, err := exec.CommandContext(t.Context(), "bash", "-c", script).CombinedOutput()
	if err != nil || len(patches) == 0 {
		t.Fatalf("%v: %s", err, patches)
	}
	for patch := range strings.Lines(string(patches)) {
		if !json.Valid([]byte(patch)) {
			t.Errorf("not JSON: %s", patch)
		}
	}
}
