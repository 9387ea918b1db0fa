package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/succession"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var etcdBackup = &check{
	id:          "etcd-backup",
	summary:     "How to back etcd up before a member goes",
	explanation: "Info, once in every plan that removes a member. The plugin cannot see whether you have a backup.",
	target: func(s *scope, m *facts.Machine) {
		removesMember := func(m *facts.Machine) bool { return m.HoldsEtcd() && (m.Stands() || s.replacesByCopy(m)) }
		if s.intent.Diagnose || !removesMember(m) || slices.ContainsFunc(s.earlier(m), removesMember) {
			return
		}
		s.report(model.Info, m.Ref, "Have a recent etcd backup, away from these Machines, before you go on.").offer(backUpEtcd(s.proposal, m))
	},
}

// backUpEtcd runs on a master that stays, if a healthy one does.
func backUpEtcd(s *proposal, m *facts.Machine) remedy.Option {
	node := healthyPeer(s.Snapshot, append(slices.Clone(s.targets), succession.Of(s.Snapshot, m.Ref).Successor)...)
	if node == "" {
		node = healthyPeer(s.Snapshot)
	}
	provider := distribution.OfKind(s.ControlPlane.Manager.Kind)
	switch {
	case node == "" || !quorum.Seen(s.Snapshot):
	case m.API.ListsVoters:
		const script, folder = "/usr/local/bin/cluster-backup.sh", "/home/core/assets/backup"
		return remedy.Safe("This takes one", shell.Command(s.CLI, "debug", "--as-root", "node/"+node, "--", "chroot", "/host", script, folder))
	case provider == distribution.Kubeadm:
		const pki = "/etc/kubernetes/pki/etcd/"
		pod := model.Ref{Kind: "Pod", Namespace: "kube-system", Name: "etcd-" + node}
		return remedy.Safe("This takes one, into /var/lib/etcd on "+node, s.WorkloadCLI.On("exec", pod, "--", "etcdctl",
			"--endpoints=https://127.0.0.1:2379", "--cacert="+pki+"ca.crt", "--cert="+pki+"healthcheck-client.crt",
			"--key="+pki+"healthcheck-client.key", "snapshot", "save", "/var/lib/etcd/backup.db"))
	case provider != nil && provider.Backup != "":
		return remedy.Safe(`On the host of ` + node + `, "` + provider.Backup + `" takes one`)
	}
	return remedy.Safe("Take one as your distribution's manual says")
}
