package e2e

import (
	"fmt"
	"math/rand/v2"
	"slices"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// openShiftStage has a set of four, a Machine whose termination fails, and three masters that get replaced.
type openShiftStage struct {
	w            world
	workers      workers
	stuckName    string
	masters      []string
	stopWatching func() []string
}

func newOpenShiftStage(w world, seed int, random *rand.Rand) *openShiftStage {
	s := &openShiftStage{w: w, stuckName: fmt.Sprint("stuck-", seed), masters: w.mastersAtRest()}
	name := fmt.Sprint("set-", seed)
	s.workers = w.workers(name, name+"-a", name+"-b", name+"-c", name+"-d")
	w.AddWorkers(s.stuckName)
	s.workers.failTermination(s.stuckName)
	if fault := oneOf(random, "", "", "", standin.CreateError, standin.NeverJoins); fault != "" {
		w.Patch(sandbox.Set(name), `{"spec":{"template":{"metadata":{"annotations":{%q:"no capacity"}}}}}`, fault)
	}
	s.stopWatching = s.watchQuorum()
	return s
}
func (w world) mastersAtRest() (names []string) {
	sandbox.Eventually(w.t, "the control plane is at rest", func() bool {
		var masters machinev1.MachineList
		sandbox.Must(w.t, w.Client.List(w.t.Context(), &masters, client.MatchingLabels{standin.RoleLabel: "master"}))
		names = nil
		for _, m := range masters.Items {
			if m.DeletionTimestamp == nil && m.Status.NodeRef != nil {
				names = append(names, m.Name)
			}
		}
		return len(masters.Items) == 3 && len(names) == 3
	})
	return names
}

func (s *openShiftStage) pool() workers                     { return s.workers }
func (s *openShiftStage) others() []string                  { return append(slices.Clone(s.masters), s.stuckName) }
func (s *openShiftStage) stuck() client.Object              { return sandbox.Machine(s.stuckName) }
func (s *openShiftStage) controlPlaneAnchor() client.Object { return controlPlaneAnchor() }
func (s *openShiftStage) rollsOut() bool                    { return false }

func (s *openShiftStage) commands() [][]command {
	forced := []string{"--force-finalizers", "--force-after", "0"}
	return [][]command{
		{byName("delete", nil, s.masters[0]), byName("delete", nil, s.masters[1]), byName("replace", nil, s.masters[2])},
		{byName("delete", nil, s.stuckName), byName("delete", nil, s.stuckName), byName("delete", forced, s.stuckName)},
	}
}

// watchQuorum sees every change to a Machine, and returns a function that gives what should never have happened.
func (s *openShiftStage) watchQuorum() func() []string {
	w := s.w
	var list machinev1.MachineList
	sandbox.Must(w.t, w.Client.List(w.t.Context(), &list))
	watcher, err := w.Client.Watch(w.t.Context(), &list, &client.ListOptions{Raw: &metav1.ListOptions{ResourceVersion: list.ResourceVersion}})
	sandbox.Must(w.t, err)
	voters := map[string]bool{s.masters[0]: true, s.masters[1]: true, s.masters[2]: true}
	wrongs := make(chan []string, 1)
	go func() {
		var seen []string
		for event := range watcher.ResultChan() {
			m, ok := event.Object.(*machinev1.Machine)
			if !ok {
				continue
			}
			delete(voters, m.Name)
			if m.Labels[standin.RoleLabel] == "master" && m.Status.NodeRef != nil && m.DeletionTimestamp == nil {
				voters[m.Name] = true
			}
			if len(voters) < 2 {
				seen = append(seen, fmt.Sprint("quorum was given up, with only ", voters, " staying"))
			}
		}
		wrongs <- seen
	}()
	return func() []string {
		watcher.Stop()
		return <-wrongs
	}
}

func (s *openShiftStage) settle() {
	sandbox.Eventually(s.w.t, "the set is at rest", func() bool { return len(s.workers.Members()) == s.workers.Size() })
	s.w.mastersAtRest()
	wrongs := s.stopWatching()
	expect(s.w.t, len(wrongs) == 0, "%q", wrongs)
}

func (s *openShiftStage) clear() {
	w := s.w
	w.Delete(s.workers.Sizer())
	sandbox.Eventually(w.t, "only the masters are left", func() bool {
		workers := client.MatchingLabels{standin.RoleLabel: "worker"}
		sandbox.Must(w.t, w.Client.DeleteAllOf(w.t.Context(), &machinev1.Machine{}, client.InNamespace(sandbox.Namespace), workers))
		var all machinev1.MachineList
		sandbox.Must(w.t, w.Client.List(w.t.Context(), &all))
		return len(all.Items) == 3
	})
}
