package e2e

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	cpmsv1 "github.com/openshift/api/machine/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// plane is three masters under some owner, or under none.
type plane interface {
	cluster() *sandbox.Plane
	// victim names the master to replace next.
	victim() string
	// stop and terminate return once the owner of etcd has noticed.
	stop(master string)
	terminate(master string)
	// stopInRollout leaves a change of the control plane half done.
	stopInRollout(master string)
	// clearTheWay does by hand what the findings say must come before the replace.
	clearTheWay(steps []string)
	forgetRun()
	// replaced checks that the master is gone, and etcd whole: at once, if a run has awaited that.
	replaced(master string, awaited bool)
}

var deaths = map[string]func(plane, string){
	"healthy":    func(plane, string) {},
	"stopped":    plane.stop,
	"terminated": plane.terminate,
	"in-rollout": plane.stopInRollout,
}

var owners = map[string]func(*testing.T) plane{
	"no-set": func(t *testing.T) plane { return newMasters(t, "", "") },
	"inactive": func(t *testing.T) plane {
		return newMasters(t, cpmsv1.ControlPlaneMachineSetStateInactive, cpmsv1.RollingUpdate)
	},
	"active": func(t *testing.T) plane {
		return newMasters(t, cpmsv1.ControlPlaneMachineSetStateActive, cpmsv1.RollingUpdate)
	},
	"kubeadm": func(t *testing.T) plane { return newKubeadm(t) },
}

func TestLongMasterIsReplacedUnderEachOwner(t *testing.T) {
	t.Parallel()
	for owner, build := range owners {
		for death, die := range deaths {
			name := owner + "-" + death
			if !*long && name != "active-terminated" && name != "kubeadm-stopped" {
				continue
			}
			t.Run(name, func(t *testing.T) {
				p := build(t)
				for n := size(0, 1); replaceOnce(t, p, die, n); n++ {
					t.Logf("killed after write %d, and finished by another admin", n)
				}
			})
		}
	}
}

// finalCount allows a fourth member, since a rollout goes on to the other Machines.
var finalCount = regexp.MustCompile(`(3 of 3|[34] of 4) members healthy`)

// replaceOnce kills the run after its nth write, and has a colleague finish. It is false if the run had fewer, and finished by itself.
func replaceOnce(t *testing.T, p plane, die func(plane, string), n int) bool {
	old := p.victim()
	die(p, old)
	colleague := sandbox.NewShell(t, p.cluster().Kubeconfig)
	if steps := oneAnswer(t, colleague, old); len(steps) > 1 {
		colleague.Plugin(replace(old)...).Exits(2).Says("etcd-revision", "member remove")
		p.clearTheWay(steps[:len(steps)-1])
	}
	colleague.Plugin("replace", old, "--dry-run").Exits(0).Says("etcd-backup")
	proxy := sandbox.NewProxy(t, p.cluster().Config)
	admin := sandbox.NewShell(t, kubeconfigFor(t, proxy.URL))
	result, killed := runUntilWrite(admin, proxy, replace(old), isProgress(), n, 0)
	if killed {
		p.forgetRun()
		result = colleague.Plugin(replace(old, "--ignore-not-found")...)
	} else {
		result.Says("replaced")
		expect(t, finalCount.MatchString(result.Stdout), "it ends with no good count: %s", result.Stdout)
	}
	result.Exits(0)
	p.replaced(old, result.Contains("members healthy"))
	return killed
}

// oneAnswer returns the steps that every finding about a dead master gives first. It is empty for a healthy one.
func oneAnswer(t *testing.T, shell *sandbox.Shell, master string) []string {
	t.Helper()
	var answers []string
	for _, args := range [][]string{{"doctor"}, {"doctor", master}} {
		for _, f := range decode[report](t, shell.Plugin(asJSON(args...)...)).Findings {
			aboutDeath := slices.Contains([]string{"node-unhealthy", "node-missing", "machine-failed", "etcd-degraded", "etcd-revision"}, f.Check)
			if aboutDeath && len(f.Remedy.Commands) > 0 {
				answers = append(answers, f.Remedy.Commands[0])
			}
		}
	}
	if len(answers) == 0 {
		return nil
	}
	expect(t, len(answers) > 1 && len(slices.Compact(slices.Clone(answers))) == 1, "the findings disagree: %q", answers)
	steps := strings.Split(answers[0], " && ")
	expect(t, strings.Contains(steps[len(steps)-1], "machine replace "+master), "the answer is %s", answers[0])
	return steps
}

// masters is OpenShift's plane.
type masters struct{ world }

func newMasters(t *testing.T, state cpmsv1.ControlPlaneMachineSetState, strategy cpmsv1.ControlPlaneMachineSetStrategyType) masters {
	w := newWorld(t)
	w.watchQuorum()
	if state != "" {
		w.AddControlPlaneSet(state, strategy)
	}
	return masters{w}
}

func (m masters) cluster() *sandbox.Plane { return m.Plane }
func (m masters) victim() string          { return m.master(0) }
func (m masters) stop(master string)      { m.kill(master) }
func (m masters) forgetRun()              { m.expireClaim(controlPlaneAnchor()) }

func (m masters) terminate(master string) {
	node := sandbox.NodeOf(master)
	m.fail(master)
	removeNode(m.Cluster, node)
	m.awaitEtcd(node + " is unhealthy")
	if set := sandbox.ControlPlaneSet(); m.Exists(set) {
		m.awaitSet("failed to get Node")
	}
}

func (m masters) stopInRollout(master string) {
	m.beginRollout()
	m.kill(master)
	m.stall("")
}

func (m masters) clearTheWay(steps []string) {
	m.removeMember(steps[0])
	id := steps[0][strings.LastIndex(steps[0], " ")+1:]
	sandbox.Eventually(m.t, "the operator has noticed", func() bool {
		voters := &corev1.ConfigMap{ObjectMeta: sandbox.Meta(standin.EtcdNamespace, "etcd-endpoints")}
		return m.Exists(voters) && voters.Data[id] == ""
	})
}

func (m masters) replaced(master string, awaited bool) {
	m.terminated(master)
	if !awaited {
		m.awaitWhole()
	}
	m.whole()
}
