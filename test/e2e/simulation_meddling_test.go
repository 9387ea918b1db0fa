package e2e

import (
	"fmt"
	"slices"
	"strings"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

const hookKey = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/kubectl-machine"

// meddling is what others do to the cluster during a round.
type meddling struct {
	// events names what has really happened.
	events []string
	// relabelAt is zero if nobody takes the label off the second member, or has done so.
	relabelAt time.Time
	// reverts and strips say what someone will do to the template, and to a finalizer that is stuck.
	reverts, strips bool
	// gitOps puts the replicas back up; and also down, if releaseBoots is set.
	gitOps       bool
	releaseBoots func()
	// spared holds the Machines that no longer match a selection, and had not passed the point of no return.
	spared map[selection][]string

	barePod *corev1.Pod
	// pods is nil unless there is a Deployment.
	pods func() podHistory
	// workingSince holds when each successor was first seen Ready, and working those that stayed so for longer than a run needs to act.
	workingSince map[string]time.Time
	working      map[string]bool
	looked       time.Time
}

func (m *meddling) note(event string) { m.events = append(m.events, event) }

func (m *meddling) happened(event string) bool { return slices.Contains(m.events, event) }

func (r *round) beginMeddling(commands []command) {
	selects := func(by selection) bool {
		return slices.ContainsFunc(commands, func(c command) bool { return c.selection == by })
	}
	r.spared, r.workingSince, r.working = map[selection][]string{}, map[string]time.Time{}, map[string]bool{}
	r.strips = r.random.IntN(2) == 0
	for _, name := range r.members[:2] {
		r.label(name, "roll", fmt.Sprintf("%q", r.name))
	}
	if selects(byLabel) && r.random.IntN(4) > 0 {
		r.relabelAt = time.Now().Add(time.Duration(500+r.random.IntN(3000)) * time.Millisecond)
	}
	if selects(byDrift) {
		r.useLargeType(true)
		r.reverts = r.random.IntN(4) > 0
	}
	if r.random.IntN(5) == 0 {
		r.failTermination(r.members[0])
	}
	if r.gitOps = r.random.IntN(5) == 0; r.gitOps && r.random.IntN(2) == 0 {
		// Beside a successor that is Ready, the set would choose at GitOps's bidding, which no plugin can prevent.
		r.releaseBoots = r.holdBoots()
	}
}

// meddle is called again and again while runs are under way.
func (r *round) meddle() {
	if time.Since(r.looked) < 200*time.Millisecond {
		return
	}
	r.looked = time.Now()
	r.noteWorkingSuccessors()
	if !r.relabelAt.IsZero() && time.Now().After(r.relabelAt) {
		r.relabel()
	}
	if size := r.Size(); r.gitOps && (size < len(r.members) || size > len(r.members) && r.releaseBoots != nil) {
		r.Resize(len(r.members))
		r.note("GitOps")
	}
	patience := 3 * time.Second
	if !r.strips {
		patience = 20 * time.Second // a replace that is in overtime would watch for two minutes
	}
	if holder := r.holder(r.members[0]); r.management.Exists(holder) && deletingFor(holder) > patience && r.stripFailing() {
		r.note("finalizer stripped")
	}
	if stuck := r.stage.stuck(); r.strips && r.management.Exists(stuck) && deletingFor(stuck) > 3*time.Second {
		sandbox.Must(r.t, client.IgnoreNotFound(r.management.Client.Patch(r.t.Context(), stuck, client.RawPatch(types.MergePatchType, []byte(noFinalizers)))))
		r.note("finalizer stripped")
	}
}

// stripFailing frees the first member, if its termination was made to fail.
func (r *round) stripFailing() bool {
	holder := r.holder(r.members[0])
	return r.management.Exists(holder) && strings.Contains(fmt.Sprint(holder.GetAnnotations()), "access denied") && r.strip(r.members[0])
}

func deletingFor(object client.Object) time.Duration {
	if since := object.GetDeletionTimestamp(); since != nil {
		return time.Since(since.Time)
	}
	return 0
}

// relabel acts only on a Machine that no run has begun to remove, and its precondition makes sure of that.
func (r *round) relabel() {
	m := r.machine(r.members[1])
	if !r.management.Exists(m) || m.GetDeletionTimestamp() != nil || strings.Contains(fmt.Sprint(m.GetAnnotations()), "delete-machine") {
		return
	}
	patch := fmt.Appendf(nil, `{"metadata":{"resourceVersion":%q,"labels":{"roll":null}}}`, m.GetResourceVersion())
	err := r.management.Client.Patch(r.t.Context(), m, client.RawPatch(types.MergePatchType, patch))
	if apierrors.IsConflict(err) {
		return
	}
	sandbox.Must(r.t, err)
	r.relabelAt, r.spared[byLabel] = time.Time{}, r.members[1:2]
	r.note("relabelled")
}

func (r *round) meddleBetweenRuns() {
	if !r.relabelAt.IsZero() {
		r.relabel()
	}
	if r.reverts {
		r.useLargeType(false)
		r.spared[byDrift] = slices.DeleteFunc(slices.Clone(r.members), func(name string) bool { return !r.standing(name) })
		r.note("template reverted")
	}
}

// endMeddling lets the cluster come to rest. A deletion that is left under our hook takes a run to end it.
func (r *round) endMeddling() {
	r.gitOps = false
	if r.releaseBoots != nil {
		if pool, onClusterAPI := r.set.(capiSet); onClusterAPI { // a successor here would boot before the set hears of GitOps's count
			pool.AwaitNoSurplus()
		}
		r.releaseBoots()
	}
	sandbox.Eventually(r.t, "no deletion is held", func() bool {
		r.stripFailing()
		owners := r.hookOwners()
		for name, owner := range owners {
			operation, machine, _ := strings.Cut(owner, " of ")
			words := []string{"replace", machine}
			if operation == "scale-down" {
				words = []string{"delete", machine, "--scale-down"}
			} else if machine != name {
				words = append(words, "--abort")
			}
			expireAnyClaim(r.management, r.Sizer())
			r.t.Logf("to end a deletion that was left held:%s", r.Plugin(append(words, "--yes", "--timeout", "8s")...))
		}
		return len(owners) == 0 && (r.standing(r.members[0]) || !r.exists(r.members[0]))
	})
}

// hookOwners holds the value of our hook, by the name of each Machine that is deleting under it.
func (r *round) hookOwners() map[string]string {
	owners := map[string]string{}
	if pool, onClusterAPI := r.set.(capiSet); onClusterAPI {
		for _, m := range pool.Machines() {
			if m.DeletionTimestamp != nil && m.Annotations[hookKey] != "" {
				owners[m.Name] = m.Annotations[hookKey]
			}
		}
	}
	return owners
}

func (r *round) noteWorkingSuccessors() {
	const toAct = 3 * time.Second
	now := time.Now()
	for _, name := range r.Members() {
		since, seen := r.workingSince[name]
		switch {
		case slices.Contains(r.members, name) || r.working[name]:
		case seen:
			r.working[name] = now.Sub(since) > toAct
		case r.ready(name):
			r.workingSince[name] = time.Now()
		}
	}
}

func (r *round) landPod(machine string, seed int) {
	if r.random.IntN(2) == 0 {
		r.barePod = r.landBarePod(fmt.Sprint("bare-", seed), machine)
		r.note("bare pod landed")
		return
	}
	r.workload.Deploy(fmt.Sprint("single-", seed), 1, sandbox.NodeOf(machine))
	r.pods = watchPods(r.workload)
	r.note("single replica landed")
}

func (r *round) removeApplications() {
	ctx, shop := r.t.Context(), client.InNamespace(sandbox.AppNamespace)
	for _, kind := range []client.Object{&appsv1.Deployment{}, &appsv1.ReplicaSet{}, &corev1.Pod{}} {
		sandbox.Must(r.t, r.workload.Client.DeleteAllOf(ctx, kind, shop, client.GracePeriodSeconds(0)))
	}
	sandbox.Eventually(r.t, "no application is left", func() bool { return len(r.workload.Pods(shop)) == 0 })
}
