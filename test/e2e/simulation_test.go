package e2e

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// The simulation lets two or three admins loose on one cluster, each with a random command and a random mishap, while others meddle.
// A seed fixes those choices; how the runs interleave is up to the computer.

var firstRound = flag.Int("round", 0, "the seed of the simulation's first round")

const seedsPerCluster = 5

// stage is one API's cluster, for one round.
type stage interface {
	// pool is the set that the admins resize.
	pool() workers
	// others are the Machines outside it.
	others() []string
	// commands returns what an admin might type about those, in groups.
	commands() [][]command
	// stuck is the Machine whose termination fails, and whose finalizer someone may strip.
	stuck() client.Object
	controlPlaneAnchor() client.Object
	// rollsOut is true where a change of template replaces Machines by itself.
	rollsOut() bool
	// settle waits until the controllers are at rest, and checks what is particular to the API.
	settle()
	// clear leaves the cluster fit for another round.
	clear()
}

// round is one seed's run.
type round struct {
	workers
	stage  stage
	random *rand.Rand
	// members are the set's Machines at the start. The first two bear the label roll.
	members []string
	admins  []*admin
	meddling
}

func TestLongSimulationOfAdminsOnOpenShift(t *testing.T) {
	simulate(t, size(15, 200), func(t *testing.T) func(int, *rand.Rand) stage {
		w := newWorld(t)
		w.ManageControlPlane()
		return func(seed int, random *rand.Rand) stage { return newOpenShiftStage(w, seed, random) }
	})
}

func TestLongSimulationOfAdminsOnClusterAPI(t *testing.T) {
	simulate(t, size(5, 100), func(t *testing.T) func(int, *rand.Rand) stage {
		w := newPoolWorld(t)
		return func(seed int, _ *rand.Rand) stage { return newCAPIStage(w, seed) }
	})
}

func simulate(t *testing.T, seeds int, newCluster func(*testing.T) func(int, *rand.Rand) stage) {
	t.Parallel()
	var mu sync.Mutex
	tally := map[string]int{}
	t.Cleanup(func() { t.Logf("runs by exit code, with -1 for killed, and what befell them: %v", tally) })
	for first := *firstRound; first < *firstRound+seeds; first += seedsPerCluster {
		t.Run(fmt.Sprint("from seed ", first), func(t *testing.T) {
			newStage := newCluster(t)
			for seed := first; seed < first+seedsPerCluster; seed++ {
				random := rand.New(rand.NewPCG(uint64(seed), 11))
				stage := newStage(seed, random)
				r := &round{workers: stage.pool(), stage: stage, random: random, members: stage.pool().Members()}
				r.play(seed)
				mu.Lock()
				for _, a := range r.admins {
					tally[fmt.Sprint("exit ", a.result.Code)]++
				}
				for _, event := range r.events {
					tally[event]++
				}
				mu.Unlock()
			}
		})
	}
}

func (r *round) play(seed int) {
	defer func() {
		if !r.t.Failed() {
			return
		}
		r.t.Logf("seed %d, in which happened: %q", seed, r.events)
		for _, a := range r.admins {
			r.t.Logf("%v, with mishap %q, ended %v, exit %d:\n%s%s", a.args, a.mishap, a.job.Ended(), a.result.Code, a.job.Stderr.String(), a.job.Stdout.String())
		}
	}()
	choices := r.choices()
	for i := range 2 + r.random.IntN(2) {
		c := oneOf(r.random, choices...)
		if i == 0 && slices.Contains(r.members, c.targets[0]) && r.random.IntN(3) == 0 {
			r.startAtThePrompt(c, seed)
			continue
		}
		r.start(c, r.random.IntN(8) > 0, oneOf(r.random, mishaps...))
		time.Sleep(time.Duration(r.random.IntN(3)*r.random.IntN(400)) * time.Millisecond)
	}
	r.awaitEnd()
	r.meddleBetweenRuns()
	r.runAgain()
	r.endMeddling()
	r.stage.settle()
	r.check()
	r.clear()
}

// choices keeps most rounds to one part of the cluster, so that the admins meet.
func (r *round) choices() []command {
	a, b, c := r.members[0], r.members[1], r.members[2]
	shrink := []string{"--scale-down"}
	named := []command{
		byName("delete", shrink, a), byName("delete", shrink, b), byName("delete", shrink, b, c), byName("delete", nil, a),
		byName("replace", nil, a), byName("replace", nil, a), byName("replace", nil, c), byName("replace", []string{"--parallel", "2"}, a, b),
	}
	labelled := []command{
		{[]string{"delete", "-l", "roll=" + r.name, "--scale-down"}, []string{a, b}, byLabel},
		{[]string{"replace", "-l", "roll=" + r.name}, []string{a, b}, byLabel},
		{[]string{"replace", "-l", "roll=" + r.name, "--parallel", "2"}, []string{a, b}, byLabel},
	}
	outdated := []command{{[]string{"replace", "--outdated", "--machineset", r.name}, r.members, byDrift}}
	others := r.stage.commands()
	groups := append([][]command{named, named, labelled, slices.Concat(named, labelled), slices.Concat(append(others, named)...)}, others...)
	if !r.stage.rollsOut() {
		groups = append(groups, outdated)
	}
	chosen := oneOf(r.random, groups...)
	r.beginMeddling(chosen)
	return chosen
}

// runAgain has most admins whose change to the set was cut short type the same command once more.
func (r *round) runAgain() {
	for _, a := range slices.Clone(r.admins) {
		cutShort := a.confirmed() && !slices.Contains([]int{0, 2, 3}, a.result.Code)
		if cutShort && slices.Contains(r.members, a.targets[0]) && r.random.IntN(4) > 0 {
			expireAnyClaim(r.management, r.Sizer())
			r.start(a.command, true, "none")
			r.awaitEnd()
			r.note("run again")
		}
	}
}

// awaitEnd plays the passing of time, in which others meddle, and the claim of a run that is dead or asleep expires.
func (r *round) awaitEnd() {
	defer func() {
		for _, a := range r.admins {
			a.asleep.Store(false)
		}
	}()
	expired := map[*admin]bool{}
	sandbox.Eventually(r.t, "every run has ended", func() bool {
		for _, a := range r.admins {
			a.answer()
			if !expired[a] && (a.dead.Load() || a.asleep.Load()) {
				expired[a] = true
				r.expireClaimsOf(a)
			}
		}
		r.meddle()
		if slices.ContainsFunc(r.admins, func(a *admin) bool { return !a.job.Ended() && !a.asleep.Load() }) {
			return false
		}
		sleeper := slices.IndexFunc(r.admins, func(a *admin) bool { return a.asleep.Load() })
		if sleeper >= 0 {
			r.admins[sleeper].asleep.Store(false)
			r.admins[sleeper].job.Signal(syscall.SIGCONT)
		}
		return sleeper < 0
	})
	for _, a := range r.admins {
		a.collect()
		hungUp := a.mishap == "hang-up" && a.result.Code == 130
		crashed := a.result.Contains("goroutine ") || a.result.Code > 4 && !hungUp || a.result.Code < 0 && !a.dead.Load()
		expect(r.t, !crashed, "a run crashed")
	}
}

// expireClaimsOf leaves alone a claim that one of the others could be holding, which then has to run out by itself.
func (r *round) expireClaimsOf(gone *admin) {
	for _, anchor := range []client.Object{r.Sizer(), r.stage.controlPlaneAnchor()} {
		r.management.Exists(anchor)
		holds := func(a *admin) bool {
			return slices.ContainsFunc(a.targets, func(name string) bool {
				return strings.Contains(anchor.GetAnnotations()[claimKey], `"name":"`+name+`"`)
			})
		}
		rival := slices.ContainsFunc(r.admins, func(a *admin) bool { return a != gone && !a.job.Ended() && holds(a) })
		if holds(gone) && !rival {
			expireClaim(r.management, anchor, anchor.GetAnnotations()[claimKey])
		}
	}
}

// clear removes a round's leftovers, so that the next is judged on its own.
func (r *round) clear() {
	ctx, failing := r.t.Context(), []string{r.stage.stuck().GetName(), r.members[0]}
	mend := client.RawPatch(types.MergePatchType, fmt.Appendf(nil, `{"metadata":{"annotations":{%q:null}}}`, standin.DeleteError))
	for _, name := range failing {
		sandbox.Must(r.t, client.IgnoreNotFound(r.management.Client.Patch(ctx, r.holder(name), mend)))
	}
	r.removeApplications()
	r.stage.clear()
	for _, name := range failing {
		sandbox.Must(r.t, client.IgnoreNotFound(r.management.Client.Delete(ctx, standin.InstanceObject(name))))
		sandbox.Must(r.t, client.IgnoreNotFound(r.workload.Client.Delete(ctx, sandbox.Node(sandbox.NodeOf(name)))))
	}
	sandbox.Must(r.t, r.management.Client.DeleteAllOf(ctx, &corev1.ConfigMap{}, client.InNamespace(r.stage.stuck().GetNamespace())))
}

func oneOf[T any](random *rand.Rand, choices ...T) T { return choices[random.IntN(len(choices))] }
