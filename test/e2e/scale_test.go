package e2e

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func scaleDown(names ...string) []string {
	return append([]string{"delete", "--scale-down", "--yes"}, names...)
}

// settled checks that a set has exactly these Machines, wants as many, and that nothing of ours is left on either.
func (w world) settled(name string, members ...string) {
	w.t.Helper()
	set := sandbox.Set(name)
	w.Exists(set)
	equal(w.t, w.Members(name), members...)
	expect(w.t, int(*set.Spec.Replicas) == len(members) && len(set.Annotations) == 0, "set %s wants %d and has annotations %v", name, *set.Spec.Replicas, set.Annotations)
	for _, member := range members {
		m := sandbox.Machine(member)
		w.Exists(m)
		expect(w.t, !strings.Contains(fmt.Sprint(m.Annotations), "kubectl-machine"), "%s keeps annotations %v", member, m.Annotations)
	}
}

const (
	claimKey     = "kubectl-machine.io/claim"
	markerPrefix = "operation.kubectl-machine.io/"
)

var claimYear = regexp.MustCompile(`"expires":"\d+`)

// expireClaim spares a test the wait for a dead run's claim, unless another has taken its place.
func expireClaim(c sandbox.Cluster, anchor client.Object, claim string) {
	const path = "/metadata/annotations/kubectl-machine.io~1claim"
	expired := claimYear.ReplaceAllString(claim, `"expires":"2001`)
	patch := fmt.Appendf(nil, `[{"op":"test","path":%q,"value":%q},{"op":"replace","path":%q,"value":%q}]`, path, claim, path, expired)
	if err := c.Client.Patch(c.T.Context(), anchor, client.RawPatch(types.JSONPatchType, patch)); !apierrors.IsInvalid(err) {
		sandbox.Must(c.T, err)
	}
}

func (w world) expireClaim(anchor client.Object) { expireAnyClaim(w.Cluster, anchor) }

func expireAnyClaim(c sandbox.Cluster, anchor client.Object) {
	if c.Exists(anchor) && anchor.GetAnnotations()[claimKey] != "" {
		expireClaim(c, anchor, anchor.GetAnnotations()[claimKey])
	}
}

func (w world) markers(name string) []string { return markersOn(w.Cluster, sandbox.Set(name)) }

// markersOn returns the values of the operation markers on a set, or on what owns its count.
func markersOn(c sandbox.Cluster, sizer client.Object) (all []string) {
	c.Exists(sizer)
	for key, value := range sizer.GetAnnotations() {
		if strings.HasPrefix(key, markerPrefix) {
			all = append(all, value)
		}
	}
	return all
}

// fail terminates an instance behind the controller's back, which fails its Machine.
func (w world) fail(name string) {
	w.Delete(standin.InstanceObject(name))
	w.Annotate(name, "sandbox.test/nudge", "1")
	w.AwaitPhase(name, machinev1.PhaseFailed)
}

func (w world) accountedFor(name string) bool { return accountedFor(w.Cluster, name) }

// accountedFor is true of an instance that has a record in the cluster, or is gone.
func accountedFor(c sandbox.Cluster, name string) bool {
	var list corev1.ConfigMapList
	sandbox.Must(c.T, c.Client.List(c.T.Context(), &list))
	names := func(stored corev1.ConfigMap) bool {
		return strings.Contains(stored.Data["record.json"], standin.InstanceOf(sandbox.Machine(name)).ID)
	}
	return slices.ContainsFunc(list.Items, names) || !c.Running(name)
}

func TestScaleDownRefusals(t *testing.T) {
	w := newWorld(t, "alone")
	w.AddSet("workers", "a", "b", "c", "d")
	w.Plugin(scaleDown("alone")...).Exits(2).Says("belongs to no MachineSet")
	w.Plugin(scaleDown(w.Masters[0])...).Exits(2).Says("control plane cannot be scaled down")
	w.Annotate("b", "machine.openshift.io/delete-machine", "true")
	ambiguous := decode[report](t, w.Plugin(asJSON(scaleDown("a")...)...).Exits(2)).has(t, "scale-down-ambiguous", "error", "b is already annotated")
	w.settled("workers", "a", "b", "c", "d")
	w.Paste(ambiguous.Remedy.Commands[0])
	w.Racing().Plugin(scaleDown("a", "c", "--parallel", "2")...).Exits(0).Never("will-be-replaced")
	w.terminated("a", "c")
	w.settled("workers", "b", "d")
}

func TestLongChosenMachineGoesInEveryForcedRace(t *testing.T) {
	w := newWorld(t)
	random, tally := rand.New(rand.NewPCG(3, 4)), map[string]int{}
	hazards := []string{"none", "failed before", "fails at the last moment", "annotated at the last moment", "deleted at the last moment", "grown meanwhile", "shrunk meanwhile"}
	for i := range size(1, 20) * len(hazards) {
		name := fmt.Sprint("set-", i)
		members := []string{name + "-a", name + "-b", name + "-c", name + "-d"}
		w.AddSet(name, members...)
		w.Patch(sandbox.Set(name), `{"spec":{"deletePolicy":%q}}`, []string{"Random", "Newest", "Oldest"}[i%3])
		order := random.Perm(len(members))
		victim, sibling, hazard := members[order[0]], members[order[1]], hazards[i%len(hazards)]

		proxy, shell := w.proxied()
		var struck atomic.Bool
		proxy.Inject(when(resizes, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			struck.Store(true)
			w.strike(hazard, name, sibling)
			next.ServeHTTP(rw, r)
		})))
		if hazard == "failed before" {
			w.fail(sibling)
		}
		result := shell.Plugin(asJSON(scaleDown(victim)...)...)
		outcome, left := decode[report](t, result).Results[0].Outcome, w.Members(name)
		tally[fmt.Sprintf("%s: %s, absorbed %v", hazard, outcome, result.Contains("first removed"))]++
		for _, m := range members {
			excused := m == victim || m == sibling && strings.HasSuffix(hazard, "last moment")
			expect(t, excused || slices.Contains(left, m), "%s: %s went:%s", hazard, m, result)
		}
		if hazard == "failed before" {
			result.Exits(2)
		} else {
			expect(t, struck.Load() && !slices.Contains(left, victim), "%s: %s is still there:%s", hazard, victim, result)
		}
		if hazard == "none" || strings.HasSuffix(hazard, "last moment") {
			result.Exits(0)
			sandbox.Eventually(t, "the set has the size asked for", func() bool { return len(w.Members(name)) == 3 })
			// The set may have made up for a deleted sibling before it shrank, and then that had no part in this run.
			bystander := hazard == "deleted at the last moment" && !result.Contains("first removed")
			expect(t, slices.Contains(left, sibling) || result.Contains(sibling) || bystander, "%s went in silence:%s", sibling, result)
			expect(t, openShiftSet{w, name}.Size() == 3, "%s: the set has another size:%s", hazard, result)
		}
		expect(t, len(w.markers(name)) == 0, "%s: markers are left:%s", hazard, result)
		w.Delete(sandbox.Set(name))
	}
	t.Log(tally)
}

// strike lets a hazard befall a set of four.
func (w world) strike(hazard, set, sibling string) {
	switch hazard {
	case "fails at the last moment":
		w.fail(sibling)
	case "annotated at the last moment":
		w.Annotate(sibling, "machine.openshift.io/delete-machine", "true")
	case "deleted at the last moment":
		w.Delete(sandbox.Machine(sibling))
	case "grown meanwhile":
		w.Patch(sandbox.Set(set), `{"spec":{"replicas":5}}`)
	case "shrunk meanwhile":
		w.Patch(sandbox.Set(set), `{"spec":{"replicas":3}}`)
	}
}

func TestLongReplaceLeavesTheSetNoChoice(t *testing.T) {
	w := newWorld(t)
	hazards := []string{"fails at the last moment", "annotated at the last moment", "deleted at the last moment"}
	for i := range size(1, 20) * len(hazards) {
		name := fmt.Sprint("set-", i)
		victim, sibling, bystander := name+"-a", name+"-b", name+"-c"
		w.AddSet(name, victim, sibling, bystander)
		proxy, shell := w.proxied()
		proxy.Inject(on(http.MethodDelete, "/machines/"+victim, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
			w.strike(hazards[i%len(hazards)], name, sibling)
			next.ServeHTTP(rw, r)
		})))
		successor := decode[report](t, shell.Plugin(asJSON("replace", victim, "--yes")...).Exits(0)).Results[0].Successor.Name
		w.terminated(victim)
		w.untouched(bystander, successor)
		set := sandbox.Set(name)
		expect(t, w.Exists(set) && set.Generation == 1, "the set's spec was written")
		w.Delete(set)
	}
}
func TestLongKilledAfterEachWriteResumesFromAnotherComputer(t *testing.T) {
	t.Parallel()
	for _, c := range []struct {
		name    string
		command func(set string) []string
		// kept of the set's three Machines remain, among size in all.
		kept, size int
	}{
		{"scale-down", func(set string) []string { return scaleDown(set + "-a") }, 2, 2},
		{"scale-down of two", func(set string) []string { return scaleDown(set+"-a", set+"-b") }, 1, 1},
		{"replace", func(set string) []string { return []string{"replace", set + "-a", "--yes"} }, 2, 3},
	} {
		t.Run(c.name, func(t *testing.T) {
			w := newWorld(t)
			proxy, shell := w.proxied()
			for n := 1; ; n += size(5, 1) {
				set := fmt.Sprint("set-", n)
				old := []string{set + "-a", set + "-b", set + "-c"}
				w.AddSet(set, old...)
				if !killAfter(shell, proxy, c.command(set), isWrite, n, 0) {
					expect(t, n > 4, "only %d writes were seen", n-1)
					return
				}
				w.expireClaim(sandbox.Set(set))
				for _, name := range old {
					m := sandbox.Machine(name)
					expect(t, w.Exists(m) && m.DeletionTimestamp == nil || w.accountedFor(name), "after write %d, %s went without a record", n, name)
				}
				if len(w.markers(set)) > 0 {
					w.Plugin("doctor").Says("operation-abandoned")
				}
				sandbox.NewShell(t, w.Kubeconfig).Plugin(append(c.command(set), "--ignore-not-found")...).Exits(0)
				w.terminated(old[:3-c.kept]...)
				w.untouched(old[3-c.kept:]...)
				expect(t, len(w.Members(set)) == c.size, "after write %d the set has %v", n, w.Members(set))
				w.settled(set, w.Members(set)...)
				w.Delete(sandbox.Set(set))
			}
		})
	}
}

func TestShrinkThatMissesSinceTheAnnotationWasTakenOffIsAWrongMachine(t *testing.T) {
	w := newWorld(t)
	w.AddSet("workers", "a", "b", "c")
	proxy, shell := w.proxied()
	proxy.Inject(when(resizes, once(func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		w.Patch(sandbox.Machine("a"), `{"metadata":{"annotations":null}}`)
		w.fail("b")
		next.ServeHTTP(rw, r)
	})))
	equal(t, decode[report](t, shell.Plugin(asJSON(scaleDown("a")...)...).Exits(1).Says("removed b instead of a")).outcomes(), "a wrong-machine")
	w.settled("workers", "a", "c")
}
