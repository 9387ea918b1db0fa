package preflight

import (
	"cmp"
	"fmt"
	"slices"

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

// healthyPeer names the node of a healthy member other than these; empty if there is none.
func healthyPeer(s *facts.Snapshot, others ...*facts.Machine) string {
	for _, m := range s.Machines {
		if member := quorum.MemberOf(s, m); !slices.Contains(others, m) && m.Deletion == nil && quorum.Healthy(s, member) {
			return member
		}
	}
	return ""
}

// backUpEtcd runs on a master that stays; empty if none is healthy.
func backUpEtcd(s *facts.Snapshot, leaving *facts.Machine) string {
	peer := healthyPeer(s, leaving, succession.Of(s, leaving.Ref).Successor)
	if peer == "" {
		return ""
	}
	const script, folder = "/usr/local/bin/cluster-backup.sh", "/home/core/assets/backup"
	return shell.Command(s.CLI, "debug", "--as-root", "node/"+peer, "--", "chroot", "/host", script, folder)
}

func removeMemberOptions(s *facts.Snapshot, pair succession.Pair) []remedy.Option {
	peer := healthyPeer(s, pair.Old, pair.Successor)
	if peer == "" {
		return nil
	}
	etcdctl := func(args ...string) string {
		return s.CLI.On("exec", etcdPod(peer), append([]string{"-c", "etcdctl", "--", "etcdctl"}, args...)...)
	}
	list := etcdctl("member", "list", "-w", "table")
	if pair.Member == "" {
		return one(remedy.Safe(`List the members; "etcdctl member remove" takes the ID of `+pair.Node, list))
	}
	return []remedy.Option{
		remedy.Safe("List the members, and give the operator more time", list),
		remedy.Destructive("If the list shows "+pair.Node+" under this ID, remove it by hand; its membership is lost, and it can never rejoin",
			etcdctl("member", "remove", pair.Member)),
	}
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

// switchGuardOff applies while the guard withholds new revisions. Its undo leaves other overrides alone.
func switchGuardOff(s *facts.Snapshot) remedy.Option {
	const guarded = 3
	if s.ControlPlane.GuardOff || s.ControlPlane.Available >= guarded {
		return remedy.Option{}
	}
	return remedy.Disruptive("Switch the quorum guard off until the member has joined; the API may drop out briefly",
		succession.SetGuard(s.CLI, false)).UndoneBy(succession.SetGuard(s.CLI, true))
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
