package preflight

import (
	"cmp"
	"fmt"
	"net/netip"
	"slices"
	"strconv"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// These are the steps of OpenShift's procedure for replacing a member. The plugin prints them, and never takes one.

const etcdNamespace = "openshift-etcd"

var etcdCluster = model.Ref{APIGroup: "operator.openshift.io", Kind: "Etcd", Name: "cluster"}

func etcdPod(node string) model.Ref {
	return model.Ref{Kind: "Pod", Namespace: etcdNamespace, Name: "etcd-" + node}
}

// healthyPeer names the node of a master with a healthy voter, other than these; empty if there is none.
func healthyPeer(s *facts.Snapshot, others ...*facts.Machine) string {
	for _, m := range s.Machines {
		member := quorum.MemberOf(s, m)
		votes := !quorum.Outside(s, m) && !slices.Contains(s.ControlPlane.Rollout.Bare, member)
		if m.Role == facts.Master && m.Stands() && !slices.Contains(others, m) && votes && quorum.Healthy(s, member) {
			return member
		}
	}
	return ""
}

// etcdctl runs on a healthy member other than the pair's; it is empty if there is none.
func etcdctl(s *facts.Snapshot, pair succession.Pair, command ...string) string {
	peer := healthyPeer(s, pair.Old, pair.Successor)
	if peer == "" {
		return ""
	}
	return s.CLI.On("exec", etcdPod(peer), append([]string{"-c", "etcdctl", "--"}, command...)...)
}

func listMembers(s *facts.Snapshot, pair succession.Pair) string {
	return etcdctl(s, pair, "etcdctl", "member", "list", "-w", "table")
}

// removeMember is empty where the member's ID is not known.
func removeMember(s *facts.Snapshot, pair succession.Pair) string {
	if _, err := strconv.ParseUint(pair.Member, 16, 64); err != nil { // an operator that cannot reach etcd lists the Nodes' names
		return ""
	}
	return etcdctl(s, pair, "etcdctl", "member", "remove", pair.Member)
}

func removeMemberOptions(s *facts.Snapshot, pair succession.Pair) []remedy.Option {
	list, remove := listMembers(s, pair), removeMember(s, pair)
	switch {
	case list == "":
		return nil
	case remove == "":
		return one(remedy.Safe(`List the members; "etcdctl member remove" takes the ID of `+pair.Node, list))
	}
	return one(remedy.Destructive("Remove member "+pair.Node+" by hand; its membership is lost, and it can never rejoin", remove))
}

// removeLearner finds the ID on the spot, since the operator publishes only those of voters. It can match no voter.
func removeLearner(s *facts.Snapshot, m *facts.Machine, address string) remedy.Option {
	host, _ := netip.ParseAddr(address) // only an address that parses is found
	peerURL := "//" + netip.AddrPortFrom(host, 2380).String()
	script := "etcdctl member remove $(etcdctl member list | grep -F " + shell.Quote(peerURL) + " | grep 'true$' | cut -d, -f1)"
	return remedy.Destructive("Remove the learner by hand; it has no data, and only its membership is lost",
		etcdctl(s, succession.Of(s, m.Ref), "sh", "-c", script))
}

func memberLog(s *facts.Snapshot, node string) remedy.Option {
	return remedy.Safe("Read the new member's log", s.CLI.On("logs", etcdPod(node), "-c", "etcd", "--tail=100"))
}

func restartEtcdOptions(s *facts.Snapshot, pair succession.Pair) []remedy.Option {
	reason := fmt.Sprintf(`{"spec":{"forceRedeploymentReason":"replace-%s-%d"}}`, pair.Successor.UID, s.Time.Unix())
	return []remedy.Option{
		remedy.Safe("See whether every master has an etcd pod",
			shell.Command(s.CLI, "-n", etcdNamespace, "get", "pods", "-l", "k8s-app=etcd", "-o", "wide")),
		remedy.Disruptive("If one still has none, force a redeployment; the members restart in turn, which stops the API while there are only two",
			s.CLI.On("patch", etcdCluster, mergePatch(reason)...)),
	}
}

// switchGuardOff applies while the guard withholds new revisions, which it never does during a rollout.
func switchGuardOff(s *facts.Snapshot) remedy.Option {
	if s.ControlPlane.GuardOff || s.ControlPlane.Available >= succession.GuardedSize || !quorum.Settled(s) {
		return remedy.Option{}
	}
	return remedy.Disruptive("Switch the quorum guard off until the member has joined; the API may drop out briefly",
		succession.GuardOff(s)).UndoneBy(succession.GuardOn(s))
}

// deleteMemberSecrets applies once the old member has left.
func deleteMemberSecrets(s *facts.Snapshot, pair succession.Pair) remedy.Option {
	if pair.Old != nil || pair.OldVotes() || pair.Node == "" || pair.SharesNode() {
		return remedy.Option{}
	}
	return remedy.Destructive("Delete the old member's certificates, which are lost; the operator makes new ones for any node of that name",
		shell.Command(s.CLI, "-n", etcdNamespace, "delete", "secrets", "--ignore-not-found",
			"etcd-peer-"+pair.Node, "etcd-serving-"+pair.Node, "etcd-serving-metrics-"+pair.Node))
}

func etcdStatus(s *facts.Snapshot, m model.Ref) string {
	if s.ControlPlane.Members > 0 {
		return s.CLI.On("describe", etcdCluster)
	}
	return s.CLI.On("describe", cmp.Or(s.ControlPlane.Manager, m))
}
