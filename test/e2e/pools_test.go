package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func (w capiWorld) proxied() (*sandbox.Proxy, *sandbox.Shell) {
	proxy := sandbox.NewProxy(w.t, w.Config)
	return proxy, w.With("KUBECONFIG=" + kubeconfigFor(w.t, proxy.URL))
}

// settled waits until a pool has just this many Machines, among them these, and checks that nothing of ours is left.
func (w capiWorld) settled(pool sandbox.Pool, size int, kept ...string) []string {
	w.t.Helper()
	expect(w.t, pool.Size() == size, "pool %s wants %d, not %d", pool.Name, pool.Size(), size)
	members := pool.AwaitReady(size)
	for _, name := range kept {
		expect(w.t, slices.Contains(members, name), "%s is not among %v", name, members)
	}
	sizer := pool.Sizer()
	w.Exists(sizer)
	left := fmt.Sprint(sizer.GetAnnotations())
	for _, m := range pool.Machines() {
		left += fmt.Sprint(m.Annotations)
	}
	expect(w.t, !strings.Contains(left, "kubectl-machine"), "annotations are left: %s", left)
	return members
}

func eachSizing(t *testing.T, sizings []sandbox.Sizing, test func(*testing.T, capiWorld, sandbox.Sizing)) {
	t.Parallel()
	for _, sizing := range sizings {
		t.Run(string(sizing), func(t *testing.T) { test(t, newPoolWorld(t), sizing) })
	}
}

func TestLongPoolIsScaledDownAndRolledWhereItsCountIsOwned(t *testing.T) {
	eachSizing(t, size([]sandbox.Sizing{sandbox.ByNodePool}, sandbox.Sizings), func(t *testing.T, w capiWorld, sizing sandbox.Sizing) {
		pool := w.AddPool(sizing, "pool", 3)
		old := pool.Members()
		admin := as(w.Cluster, "on-call-"+strings.ToLower(string(sizing)), documentedRoles(t, "rbac-cluster-api.yaml"), "")
		admin.Plugin(scaleDown(old[1])...).Exits(0).Says("lost no other Machine")
		w.settled(pool, 2, old[0], old[2])

		lowest := lowestCapacity(w.Workload)
		result := w.Racing().Plugin("replace", "--machineset", pool.Deployment().GetName(), "--parallel", "2", "--yes").Exits(0).Says(string(sizing), "grown to 3", "replaced")
		members := w.settled(pool, 2)
		expect(t, lowest() == 2 && !slices.Contains(members, old[0]) && !slices.Contains(members, old[2]), "%v are left:%s", members, result)
	})
}

const holdsTermination = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup"

func (w capiWorld) annotate(object client.Object, key, value string) {
	w.Patch(object, `{"metadata":{"annotations":{%q:%s}}}`, key, value)
}

func TestPoolRefusals(t *testing.T) {
	w := newPoolWorld(t)
	pool := w.AddPool(sandbox.ByDeployment, "pool", 2)
	a, b := pool.Members()[0], pool.Members()[1]
	w.annotate(sandbox.CAPIMachine(b), clusterv1.DeleteMachineAnnotation, `""`)
	w.Plugin(scaleDown(a, "--dry-run")...).Exits(0)

	w.annotate(sandbox.CAPIMachine(b), holdsTermination, `"backup"`)
	w.Delete(sandbox.CAPIMachine(b))
	w.Plugin("replace", a, "--yes").Exits(2).Says(b, "still counts as a replica")
	w.annotate(sandbox.CAPIMachine(b), holdsTermination, "null")
	w.terminated(b)
	w.settled(pool, 2, a)

	w.AddTemplate("large")
	w.Patch(pool.Deployment(), `{"spec":{"rollout":{"strategy":{"type":"OnDelete","rollingUpdate":null}},"template":{"spec":{"infrastructureRef":{"name":"large"}}}}}`)
	diagnosis(t, w.Shell, "machine-outdated", "infrastructureRef small → large")
	w.Plugin(append(scaleDown(a), "--ignore", "scale-down-ambiguous")...).Exits(2).Says("is rolling out")
	w.Plugin("replace", "--outdated", "--yes").Exits(2).Says("is rolling out")
	w.settled(pool, 2, a)
}

func TestLoneSetIsRolledOntoItsNewTemplateOrTakesAFailedSuccessorBack(t *testing.T) {
	w := newPoolWorld(t)
	pool := w.AddPool(sandbox.ByMachineSet, "pool", 1)
	old := pool.Members()[0]
	w.createTemplate("full", standin.CreateError)
	w.Patch(pool.Sizer(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":"full"}}}}}`)
	w.Plugin("replace", "--outdated", "--yes").Exits(4).Says("no capacity", "back at its size")
	w.settled(pool, 1, old)

	w.AddTemplate("large")
	w.Patch(pool.Sizer(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":"large"}}}}}`)
	w.annotate(pool.Sizer(), clusterv1.DisableMachineCreateAnnotation, `"true"`)
	w.Plugin("replace", old, "--yes").Exits(2).Says("would make no successor")
	w.annotate(pool.Sizer(), clusterv1.DisableMachineCreateAnnotation, "null")
	w.Plugin("replace", "--outdated", "--yes").Exits(0).Says("small → large", "replaced")
	w.Plugin("replace", "--outdated", "--yes").Exits(0).Says("Nothing to do")
}

// createTemplate adds one whose instances have a fault.
func (w capiWorld) createTemplate(name, fault string) {
	w.AddTemplate(name)
	template := standin.Address(standin.TemplateOf(standin.InfraKind), sandbox.CAPINamespace, name)
	w.Patch(template, `{"spec":{"template":{"metadata":{"annotations":{%q:"no capacity"}}}}}`, fault)
}

var resizesPool = func(r *http.Request) bool { return resizes(r) || patchOf(`/replicas"`)(r) }

func TestLongChosenMachineOfAPoolGoesInEveryForcedRace(t *testing.T) {
	eachSizing(t, size([]sandbox.Sizing{sandbox.ByDeployment}, sandbox.Sizings), func(t *testing.T, w capiWorld, sizing sandbox.Sizing) {
		pool, tally := w.AddPool(sizing, "pool", 3), map[string]int{}
		hazards := []string{"sibling deleted at the last moment", "sibling annotated at the last moment", "unready sibling", "grown meanwhile"}
		for i := range size(2, 24) {
			members := pool.AwaitReady(3)
			victim, sibling, bystander, hazard := members[1+i%2], members[0], members[2-i%2], hazards[i%len(hazards)]
			if hazard == "unready sibling" {
				w.Workload.Unplug(sandbox.NodeOf(sibling))
			}
			proxy, shell := w.proxied()
			var struck atomic.Bool
			proxy.Inject(when(resizesPool, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				struck.Store(true)
				switch hazard {
				case "sibling deleted at the last moment":
					w.annotate(sandbox.CAPIMachine(sibling), holdsTermination, `"backup"`)
					w.Delete(sandbox.CAPIMachine(sibling))
				case "sibling annotated at the last moment":
					w.annotate(sandbox.CAPIMachine(sibling), clusterv1.DeleteMachineAnnotation, `"autoscaler"`)
				case "grown meanwhile":
					pool.Resize(4)
				}
				next.ServeHTTP(rw, r)
			})))
			result := shell.Plugin(asJSON(scaleDown(victim)...)...)
			expect(t, struck.Load(), "%s never happened:%s", hazard, result)
			tally[fmt.Sprintf("%s: exit %d", hazard, result.Code)]++
			w.terminated(victim)
			left := pool.Members()
			expect(t, slices.Contains(left, bystander) && (slices.Contains(left, sibling) || hazard == hazards[0]), "%s: only %v are left:%s", hazard, left, result)
			expect(t, hazard == "grown meanwhile" || result.Code == 0 && pool.Size() == 2, "%s: the pool wants %d:%s", hazard, pool.Size(), result)
			if m := sandbox.CAPIMachine(sibling); w.Exists(m) {
				_ = w.Client.Patch(t.Context(), m, client.RawPatch(types.MergePatchType, []byte(`{"metadata":{"annotations":null}}`)))
				sandbox.Must(t, client.IgnoreNotFound(w.Client.Delete(t.Context(), m)))
			}
			pool.Resize(3)
		}
		w.settled(pool, 3)
		t.Log(tally)
	})
}
func TestLongPoolsResumeAfterAKillAtEachWrite(t *testing.T) {
	eachSizing(t, size([]sandbox.Sizing{sandbox.ByTopology}, sandbox.Sizings), func(t *testing.T, w capiWorld, sizing sandbox.Sizing) {
		pool := w.AddPool(sizing, "pool", 2)
		proxy, shell := w.proxied()
		first := size(6, 1) // a short run kills each command once
		for after, verb := range map[int][]string{1: {"delete", "--scale-down"}, 2: {"replace"}} {
			for n, killed := first, true; killed && (*long || n == first); n++ {
				pool.Resize(2)
				old := pool.AwaitReady(2)
				command := append(verb, old[1], "--yes", "--ignore-not-found")
				killed = killAfter(shell, proxy, command, isWrite, n, 0)
				expect(t, killed || n > 4, "only %d writes were seen", n-1)
				expireAnyClaim(w.Cluster, pool.Sizer())
				expect(t, slices.Contains(pool.Members(), old[1]) || accountedFor(w.Cluster, old[1]), "after write %d, %s went without a record", n, old[1])
				sandbox.NewShell(t, w.Kubeconfig).Plugin(command...).Exits(0)
				w.terminated(old[1])
				w.settled(pool, after, old[0])
			}
		}
	})
}

func TestLongReplaceInAPoolLeavesTheSetNoChoice(t *testing.T) {
	eachSizing(t, size([]sandbox.Sizing{sandbox.ByMachineSet}, sandbox.Sizings), func(t *testing.T, w capiWorld, sizing sandbox.Sizing) {
		pool := w.AddPool(sizing, "pool", 2)
		for range size(1, 5) {
			members := pool.AwaitReady(2)
			sibling := sandbox.CAPIMachine(members[0])
			proxy, shell := w.proxied()
			shrinks := func(r *http.Request) bool { return resizesPool(r) && marks("shrunk")(r) }
			proxy.Inject(when(shrinks, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
				w.annotate(sibling, clusterv1.DeleteMachineAnnotation, `"autoscaler"`)
				next.ServeHTTP(rw, r)
			})))
			shell.Plugin("replace", members[1], "--yes").Exits(0)
			w.terminated(members[1])
			w.settled(pool, 2, sibling.Name)
			expect(t, sibling.Annotations[clusterv1.DeleteMachineAnnotation] != "", "the sibling was never annotated")
			w.annotate(sibling, clusterv1.DeleteMachineAnnotation, "null")
		}
	})
}

func TestLongRollbackResumesAfterAKillAtEachWrite(t *testing.T) {
	onBothAPIs(t, func(t *testing.T, w workers) {
		old := w.Members()
		w.holdBoots()
		proxy, shell := w.proxied()
		abort := []string{"replace", old[0], "--abort", "--yes"}
		first := size(5, 1)
		for n, killed := first, true; killed && (*long || n == first); n++ {
			w.dieAfter(namesSuccessor, "replace", old[0], "--yes")
			successor := w.newcomer(old)
			killed = killAfter(shell, proxy, abort, isWrite, n, 0)
			expect(t, killed || n > 4, "only %d writes were seen", n-1)
			expect(t, w.standing(successor) || accountedFor(w.management, successor), "after write %d, the successor went without a record", n)
			expireAnyClaim(w.management, w.Sizer())
			finished := len(markersOn(w.management, w.Sizer())) == 0
			rerunProxy := sandbox.NewProxy(t, w.management.Config)
			rerun := sandbox.NewShell(t, kubeconfigFor(t, rerunProxy.URL)).Plugin(abort...).Exits(0)
			if finished {
				// With nothing to back out of, a run writes nothing. So an expired claim stays, and binds nobody.
				rerun.Says("no replace of it is under way")
				expect(t, len(rerunProxy.Requests(changesCluster)) == 0, "after write %d, a rerun with nothing to do changed the cluster", n)
				w.management.Patch(w.Sizer(), `{"metadata":{"annotations":{%q:null}}}`, claimKey)
			}
			w.awaitGone(successor)
			w.atRest(3, old...)
		}
	})
}
