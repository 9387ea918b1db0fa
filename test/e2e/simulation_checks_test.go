package e2e

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func (r *round) check() {
	r.checkTargets()
	r.checkSuccessors()
	r.checkOutages()
	r.checkSize()
	r.checkConfirmation()
	r.checkInstances()
}

// chose is false of a Machine that had dropped out of the run's selection in time.
func (r *round) chose(a *admin, name string) bool {
	return slices.Contains(a.targets, name) && !slices.Contains(r.spared[a.selection], name)
}

// checkTargets wants the targets of a run that exited 0 to be gone, and no Machine that nobody chose.
func (r *round) checkTargets() {
	for _, name := range slices.Concat(r.members, r.stage.others()) {
		exists, standing, wanted := r.exists(name), r.standing(name), false
		for _, a := range r.admins {
			wanted = wanted || r.chose(a, name) && a.confirmed()
			done := !exists || !standing && a.selection != ""
			expect(r.t, !r.chose(a, name) || a.result.Code != 0 || done, "a run exited 0, and %s is still there", name)
		}
		expect(r.t, wanted || standing, "%s was deleted, which nobody had chosen", name)
	}
}

// checkSuccessors wants each to stay once it works, unless a reverted template has made it outdated.
func (r *round) checkSuccessors() {
	for name, works := range r.working {
		expect(r.t, !works || r.standing(name) || r.happened("template reverted"), "Ready successor %s was deleted", name)
	}
}

func (r *round) checkOutages() {
	if pod := r.barePod; pod != nil {
		expect(r.t, r.workload.Exists(pod) && pod.DeletionTimestamp == nil, "bare pod %s was lost", pod.Name)
	}
	if r.pods == nil {
		return
	}
	for app, least := range r.pods().leastReady {
		outage := regexp.MustCompile(`This stops pod ` + sandbox.AppNamespace + "/" + app)
		named := slices.ContainsFunc(r.admins, func(a *admin) bool { return a.confirmed() && outage.MatchString(a.result.Stderr) })
		expect(r.t, least > 0 || named, "%s was down, which no plan had said", app)
	}
}

// reported is empty unless the run exited 0.
func (r *round) reported(a *admin, name string) (outcome, message string) {
	if a.result.Code != 0 {
		return "", ""
	}
	for _, result := range decode[report](r.t, a.result).Results {
		if result.Machine.Name == name {
			return result.Outcome, result.Message
		}
	}
	return "", ""
}

// checkSize wants the set to have shrunk by what was asked for, and by no more.
func (r *round) checkSize() {
	asked, shrunk, replaced := map[string]bool{}, map[string]bool{}, map[string]bool{}
	for _, a := range r.admins {
		for _, name := range a.targets {
			outcome, message := r.reported(a, name)
			switch {
			case !a.confirmed() || !slices.Contains(r.members, name):
			case a.has("--scale-down"):
				asked[name] = !r.standing(name)
				onlyWatched := a.selection != "" && !strings.Contains(message, "lost no other Machine") && !strings.Contains(message, "first removed")
				shrunk[name] = shrunk[name] || outcome == "deleted" && !onlyWatched
			case a.has("replace"):
				replaced[name] = replaced[name] || outcome == "replaced"
			}
		}
	}
	least, most := len(r.members), len(r.members)
	for _, name := range r.members {
		expect(r.t, !replaced[name] || !shrunk[name], "%s was called both replaced and scaled down", name)
		if asked[name] {
			least--
		}
		if shrunk[name] {
			most--
		}
		if done, tried := replaced[name]; tried && (!done || r.happened("template reverted")) {
			most++
		}
	}
	expect(r.t, r.Size() >= least, "the set wants %d, which is less than was asked for", r.Size())
	expect(r.t, r.Size() <= most || r.happened("GitOps"), "the set wants %d, although runs that exited 0 have shrunk it further", r.Size())
}

func (r *round) checkConfirmation() {
	for _, a := range r.admins {
		for _, sent := range a.proxy.Requests(changesCluster) {
			expect(r.t, a.confirmed(), "%s %s was sent without confirmation", sent.Method, sent.URL.Path)
		}
	}
}

// checkInstances wants each running instance to be claimed or recorded, and never to have been called terminated.
func (r *round) checkInstances() {
	var instances corev1.ConfigMapList
	sandbox.Must(r.t, r.management.Client.List(r.t.Context(), &instances, client.InNamespace(standin.CloudNamespace)))
	for _, instance := range instances.Items {
		name := instance.Name
		for _, a := range r.admins {
			expect(r.t, !a.result.Contains("Terminated instance "+standin.InstanceOf(&instance).ID), "%s was called terminated, and still runs", name)
		}
		if r.exists(name) || !r.management.Running(name) {
			continue
		}
		recorded := slices.ContainsFunc(r.admins, func(a *admin) bool { return recordFor(r.t, a.shell, name) })
		expect(r.t, recorded, "the instance of %s is lost", name)
	}
}
