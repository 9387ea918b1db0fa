package succession

import (
	"cmp"
	"crypto/sha256"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/quorum"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Name is the same for whoever works it out, so that the server refuses a second copy.
func Name(cluster model.Cluster, old *facts.Machine) string {
	const letters = "bcdfghjklmnpqrstvwxz"
	sum := sha256.Sum256([]byte(old.UID))
	var infix []byte
	for _, b := range sum[:5] {
		infix = append(infix, letters[int(b)%len(letters)])
	}
	return cmp.Or(old.Cluster, cluster.InfraID, "cluster") + "-master-" + string(infix) + quorum.Index(old.Name)
}

// WhyNoCopy says why a copy cannot run beside a master; empty if it can.
func WhyNoCopy(s *facts.Snapshot, m *facts.Machine) string {
	release, err := version.ParseGeneric(s.Cluster.Version)
	switch {
	case provider.OnHosts(m.Instance.Provider):
		return "on bare metal, a successor needs a host of its own, or this one once it is free"
	case m.Instance.Pinned != "":
		return "its providerSpec gives it a static address, in " + m.Instance.Pinned
	case m.Fault(facts.FaultNoProviderSpec) != nil:
		return "it has no providerSpec"
	case !provider.Known(m.Instance.Provider):
		return "nothing is known of its provider, whose spec may name an address or a host"
	case err != nil:
		return "the cluster's release is not known, and before 4.12 etcd's operator removes no unhealthy member"
	case release.LessThan(version.MajorMinor(4, 12)):
		return "before 4.12 etcd's operator removes no unhealthy member, and this is " + s.Cluster.Version
	}
	return ""
}
