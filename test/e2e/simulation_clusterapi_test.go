package e2e

import (
	"fmt"
	"slices"

	corev1 "k8s.io/api/core/v1"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

// capiStage has a pool of three, a worker, one whose termination fails, and three control-plane Machines that nothing replaces.
type capiStage struct {
	w                 capiWorld
	workers           workers
	sizing            sandbox.Sizing
	worker, stuckName string
	masters           []string
}

func newCAPIStage(w capiWorld, seed int) *capiStage {
	s := &capiStage{w: w, worker: fmt.Sprint("worker-", seed), stuckName: fmt.Sprint("stuck-", seed), masters: w.masters()}
	added := []string{s.worker, s.stuckName}
	for i := len(s.masters); i < 3; i++ {
		name := fmt.Sprintf("%s-cp-%d-%d", sandbox.CAPICluster, seed, i)
		s.masters, added = append(s.masters, name), append(added, name)
	}
	w.AddMachines(added...)
	s.sizing = sandbox.Sizings[seed%len(sandbox.Sizings)]
	s.workers = w.workers(s.sizing, fmt.Sprint("pool-", seed), 3)
	s.workers.failTermination(s.stuckName)
	return s
}

// masters returns the control-plane Machines, once none of them is deleting.
func (w capiWorld) masters() (names []string) {
	sandbox.Eventually(w.t, "the control plane is at rest", func() bool {
		var list clusterv1.MachineList
		sandbox.Must(w.t, w.Client.List(w.t.Context(), &list, client.HasLabels{clusterv1.MachineControlPlaneLabel}))
		names = nil
		for _, m := range list.Items {
			if m.DeletionTimestamp == nil {
				names = append(names, m.Name)
			}
		}
		return len(names) == len(list.Items)
	})
	return names
}

func (s *capiStage) pool() workers { return s.workers }
func (s *capiStage) others() []string {
	return slices.Concat(s.masters, []string{s.worker, s.stuckName})
}
func (s *capiStage) stuck() client.Object { return sandbox.CAPIMachine(s.stuckName) }
func (s *capiStage) rollsOut() bool       { return s.sizing != sandbox.ByMachineSet }

func (s *capiStage) commands() [][]command {
	deletion := func(target string, flags ...string) command { return byName("delete", flags, target) }
	return [][]command{
		{deletion(s.masters[0]), deletion(s.masters[1]), deletion(s.masters[2])},
		{deletion(s.worker), deletion(s.worker, "--skip-drain"), deletion(s.stuckName), deletion(s.stuckName, "--force-finalizers", "--force-after", "0")},
	}
}

func (s *capiStage) controlPlaneAnchor() client.Object {
	return &corev1.ConfigMap{ObjectMeta: sandbox.Meta(sandbox.CAPINamespace, "kubectl-machine-control-plane-"+sandbox.CAPICluster)}
}

// logFailure shows the pool's Machines, since the controllers log little.
func (s *capiStage) logFailure() {
	if !s.w.t.Failed() {
		return
	}
	for _, m := range s.workers.set.(capiSet).Machines() {
		s.w.t.Logf("%s is %s, with annotations %v and conditions %v", m.Name, m.Status.Phase, m.Annotations, m.Status.Conditions)
	}
}

func (s *capiStage) settle() {
	defer s.logFailure()
	left := s.w.masters()
	expect(s.w.t, len(left) >= 2, "quorum was given up, with only %v left", left)
	s.workers.set.(capiSet).AwaitReady(s.workers.Size())
}

func (s *capiStage) clear() {
	pool := s.workers.set.(capiSet)
	s.w.annotate(pool.Sizer(), claimKey, "null")
	for _, m := range pool.Machines() {
		s.w.annotate(&m, hookKey, "null")
	}
	pool.Resize(0)
	for _, name := range []string{s.worker, s.stuckName} {
		sandbox.Must(s.w.t, client.IgnoreNotFound(s.w.Client.Delete(s.w.t.Context(), sandbox.CAPIMachine(name))))
	}
	pool.AwaitReady(0)
	s.workers.awaitGone(s.worker)
	s.workers.awaitGone(s.stuckName)
}
