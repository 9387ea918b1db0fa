package e2e

import (
	"bytes"
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	operatorv1 "github.com/openshift/api/operator/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const successorMarker = "kubectl-machine.io/replaces"

func replace(args ...string) []string {
	return slices.Concat([]string{"replace"}, args, []string{"--yes"})
}

func (w world) stall(step string) {
	w.Patch(sandbox.EtcdOperator(), `{"metadata":{"annotations":{%q:%q}}}`, standin.Stall, step)
}

func (w world) masterMachines() []machinev1.Machine {
	var masters machinev1.MachineList
	sandbox.Must(w.t, w.Client.List(w.t.Context(), &masters, client.MatchingLabels{standin.RoleLabel: "master"}))
	return masters.Items
}

// copies names the masters that bear a successor's marker.
func (w world) copies() (names []string) {
	for _, m := range w.masterMachines() {
		if m.Annotations[successorMarker] != "" {
			names = append(names, m.Name)
		}
	}
	return names
}

// master names the one Machine that has an index.
func (w world) master(index int) string {
	w.t.Helper()
	found := slices.DeleteFunc(w.masterMachines(), func(m machinev1.Machine) bool { return !strings.HasSuffix(m.Name, fmt.Sprint("-", index)) })
	expect(w.t, len(found) == 1, "%d masters have index %d", len(found), index)
	return found[0].Name
}

// kill unplugs a master, and waits until etcd's operator has noticed.
func (w world) kill(master string) {
	w.Unplug(sandbox.NodeOf(master))
	w.awaitEtcd(sandbox.NodeOf(master) + " is unhealthy")
}

func (w world) awaitEtcd(says string) {
	sandbox.Eventually(w.t, "etcd's operator says "+says, func() bool {
		etcd := sandbox.EtcdOperator()
		return w.Exists(etcd) && strings.Contains(fmt.Sprint(etcd.Status.Conditions), says)
	})
}

func (w world) awaitSet(says string) {
	sandbox.Eventually(w.t, "the ControlPlaneMachineSet says "+says, func() bool {
		set := sandbox.ControlPlaneSet()
		return w.Exists(set) && strings.Contains(fmt.Sprint(set.Status.Conditions), says)
	})
}

// removeNode does what the cloud's node controller and the pods' garbage collector do after an instance has ended.
func removeNode(c sandbox.Cluster, node string) {
	c.Delete(sandbox.Node(node))
	for _, pod := range c.Pods(client.MatchingFields{"spec.nodeName": node}) {
		sandbox.Must(c.T, client.IgnoreNotFound(c.Client.Delete(c.T.Context(), &pod, client.GracePeriodSeconds(0))))
	}
}

// awaitWhole is for when no run is there to wait.
func (w world) awaitWhole() {
	sandbox.Eventually(w.t, "etcd is whole", func() bool {
		members, _ := w.Etcd.Members(w.t.Context())
		voting := slices.DeleteFunc(members, func(m standin.Member) bool { return m.Learner || !m.Healthy })
		etcd := sandbox.EtcdOperator()
		counted := w.Exists(etcd) && countsThree(fmt.Sprint(etcd.Status.Conditions))
		return len(voting) == 3 && len(w.masterMachines()) == 3 && counted && w.settledRevisions()
	})
}

func countsThree(conditions string) bool {
	return strings.Contains(conditions, "3 members are available") && !strings.Contains(conditions, " of ")
}

// whole checks that three unmarked masters hold the three voters that etcd itself lists, all at the latest revision.
func (w world) whole() {
	w.t.Helper()
	masters := w.masterMachines()
	expect(w.t, len(masters) == 3 && len(w.copies()) == 0, "there are %d masters, and %v are marked", len(masters), w.copies())
	var nodes []string
	for _, m := range masters {
		nodes = append(nodes, sandbox.NodeOf(m.Name))
	}
	hasVoters(w.t, w.Etcd, nodes)
	expect(w.t, w.settledRevisions(), "a revision is still rolling out")
}

func (w world) latestRevision() int32 {
	etcd := sandbox.EtcdOperator()
	w.Exists(etcd)
	return etcd.Status.LatestAvailableRevision
}

func (w world) settledRevisions() bool {
	etcd := sandbox.EtcdOperator()
	return w.Exists(etcd) && !slices.ContainsFunc(etcd.Status.NodeStatuses, func(entry operatorv1.NodeStatus) bool {
		return entry.CurrentRevision != etcd.Status.LatestAvailableRevision
	})
}

// beginRollout returns once a new revision has begun on a first master, where it stays until the stall is lifted.
func (w world) beginRollout() {
	w.stall(standin.StallRollout)
	w.Patch(sandbox.EtcdOperator(), `{"spec":{"forceRedeploymentReason":%q}}`, rand.Text())
	sandbox.Eventually(w.t, "the rollout has begun", func() bool { return !w.settledRevisions() })
}

// removeMember does what a printed etcdctl command would: it names a voter by its ID, and a learner by its address.
func (w world) removeMember(command string) {
	w.t.Helper()
	sandbox.Eventually(w.t, "etcd removes the member", func() bool {
		members, err := w.Etcd.Members(w.t.Context())
		i := slices.IndexFunc(members, func(m standin.Member) bool {
			byAddress := m.Learner && strings.Contains(command, "member remove") && strings.Contains(command, "/"+m.Address+":2380")
			return byAddress || strings.HasSuffix(command, fmt.Sprintf("member remove %x", m.ID))
		})
		if err == nil && i < 0 {
			w.t.Fatalf("%s names none of %v", command, members)
		}
		return err == nil && w.Etcd.Remove(w.t.Context(), members[i]) == nil
	})
}

func (w world) watchQuorum() { watchEtcd(w.t, w.Etcd) }

// withFailingCopies returns a computer whose new Machines the cloud rejects.
func (w world) withFailingCopies() *sandbox.Shell {
	proxy, shell := w.proxied()
	proxy.Inject(on(http.MethodPost, "/machines", func(rw http.ResponseWriter, r *http.Request, next http.Handler) {
		body, _ := io.ReadAll(r.Body)
		body = bytes.Replace(body, []byte(`"annotations":{`), []byte(`"annotations":{"`+standin.CreateError+`":"InsufficientInstanceCapacity",`), 1)
		r.Body, r.ContentLength = io.NopCloser(bytes.NewReader(body)), int64(len(body))
		next.ServeHTTP(rw, r)
	}))
	return shell
}
