package preflight

import (
	"cmp"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var localVolume = &check{
	id:      "local-volume",
	summary: "A bound volume lives only on the Machines being deleted",
	explanation: "An error, whether or not a pod mounts it: the data goes with the instance. " +
		"A zonal cloud disk is not local, even if this is the zone's last node.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if m.Node == "" || !s.require(m, facts.EvidenceNodes, facts.EvidenceVolumes) {
			return
		}
		node := s.Nodes[m.Node]
		if node == nil { // the disk outlives the Node object
			node = &corev1.Node{}
			node.Name, node.Labels = m.Node, map[string]string{corev1.LabelHostname: m.Node}
		}
		for _, pv := range s.Volumes {
			claim := pv.Spec.ClaimRef
			bound := claim != nil && pv.Status.Phase == corev1.VolumeBound
			if bound && onHost(pv, node) && !survives(s.proposal, pv) && !isEphemeral(s.proposal, m, claim) {
				volume := model.Ref{Kind: "PersistentVolume", Name: pv.Name}
				s.report(model.Error, m.Ref, "Volume %s, claimed by %s/%s, exists only on this node. Its data is destroyed with the instance.",
					pv.Name, claim.Namespace, claim.Name).
					about(volume, model.Ref{Kind: "PersistentVolumeClaim", Namespace: claim.Namespace, Name: claim.Name}).
					fix("Copy the data elsewhere, or make sure that the application has replicas of it", s.WorkloadCLI.On("describe", volume))
			}
		}
	},
}

var hostKey = regexp.MustCompile(`(?i)(^|[/.-])(host|node)(name|id)?$`)

// onHost is true if a volume is tied to this node itself, not merely to its zone.
func onHost(pv *corev1.PersistentVolume, node *corev1.Node) bool {
	affinity := pv.Spec.NodeAffinity
	if affinity == nil || affinity.Required == nil {
		return false
	}
	perHost := pv.Spec.Local != nil || pv.Spec.HostPath != nil
	for _, term := range affinity.Required.NodeSelectorTerms {
		perHost = perHost || len(term.MatchFields) > 0 || slices.ContainsFunc(term.MatchExpressions, func(e corev1.NodeSelectorRequirement) bool {
			return hostKey.MatchString(e.Key) || slices.Contains(e.Values, node.Name)
		})
	}
	return perHost && drain.Reaches(node, pv)
}

func survives(s *proposal, pv *corev1.PersistentVolume) bool {
	for name, node := range s.Nodes {
		if !s.prediction().Leaving(name) && drain.Reaches(node, pv) {
			return true
		}
	}
	return false
}

// isEphemeral is true of a claim that lives and dies with one pod anyway.
func isEphemeral(s *proposal, m *facts.Machine, claim *corev1.ObjectReference) bool {
	return len(podsOn(s, m, func(d *drain.Displaced) bool {
		return d.Pod.Namespace == claim.Namespace && slices.ContainsFunc(d.Pod.Spec.Volumes, func(v corev1.Volume) bool {
			return v.Ephemeral != nil && d.Pod.Name+"-"+v.Name == claim.Name
		})
	})) > 0
}

var attachedVolume = &check{
	id:      "attached-volume",
	summary: "Volumes stay attached because the drain is skipped",
	explanation: "On vSphere, destroying a VM deletes the disks attached to it: an error, " +
		"unless the provider detaches them first, as OpenShift's does from 4.13 (a warning) " +
		"and in late releases of 4.11 and 4.12 (unknown, as it is where the release cannot be read). " +
		"A warning where the deletion waits for them to detach, which without a drain they never do.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		destroys := provider.DestroysDisks(m.Instance.Provider)
		skipped := s.intent.SkipDrain || m.Drain.Skipped != ""
		attachmentMatters := destroys || m.Drain.AwaitsVolumes
		if !skipped || m.Node == "" || !attachmentMatters || !s.require(m, facts.EvidenceNodes) {
			return
		}
		attached := attachedVolumes(s.Snapshot, m)
		switch {
		case attached == "":
		case destroys:
			severity, risk := riskToDisks(s.Snapshot, m)
			s.report(severity, m.Ref, "Without a drain these volumes stay attached, and %s: %s.", risk, attached).
				fix("Let the drain run, or stop their pods and wait until they have detached")
			if severity == model.Unknown {
				s.skip(m, cmp.Or(s.Unread(facts.EvidenceIdentity, ""), "it is not known whether this release detaches volumes first"))
			}
		default:
			s.report(model.Warning, m.Ref, "Without a drain these volumes stay attached, and the deletion waits for them to detach: %s.", attached).
				offer(remedy.Disruptive("Stop the pods that use them"))
		}
	},
}

// riskToDisks judges a skipped drain on a provider whose VMs take their disks with them.
func riskToDisks(s *facts.Snapshot, m *facts.Machine) (model.Severity, string) {
	const deletes = "destroying the VM can delete them"
	release, err := version.ParseGeneric(s.Cluster.Version)
	switch {
	case !m.API.MayDetachDisks:
		return model.Error, deletes
	case err != nil:
	case release.AtLeast(version.MajorMinor(4, 13)):
		return model.Warning, "the provider detaches them from under their pods once the VM is off"
	case release.LessThan(version.MajorMinor(4, 11)):
		return model.Error, deletes
	}
	return model.Unknown, deletes + ", unless this release is late enough to detach them first"
}

func attachedVolumes(s *facts.Snapshot, m *facts.Machine) string {
	var volumes []string
	if node := s.Nodes[m.Node]; node != nil {
		for _, volume := range node.Status.VolumesAttached {
			volumes = append(volumes, string(volume.Name))
		}
	}
	return text.List(volumes)
}

var unmanagedPod = &check{
	id:      "unmanaged-pod",
	summary: "A pod has no controller, so nothing recreates it",
	explanation: "An error, since the pod is lost for good: the Machine controller evicts such pods without asking. " +
		"A warning once the Machine is deleting.",
	refuses: true,
	target: func(s *scope, m *facts.Machine) {
		if !seesPods(s, m) {
			return
		}
		if pods := podsOn(s.proposal, m, func(d *drain.Displaced) bool { return d.Fate == drain.Lost && !s.isRoutine(d) }); len(pods) > 0 {
			severity := either(m.Deletion == nil, model.Error, model.Warning)
			s.report(severity, m.Ref, "Nothing will recreate %s, for lack of a controller.", describePods(pods)).
				about(podRefs(pods)...).fix("Save what you need first", s.WorkloadCLI.On("get", podRef(pods[0].Pod), "-o", "yaml"))
		}
	},
}

var emptyDirData = &check{
	id:          "emptydir-data",
	summary:     "Pods lose what they keep in emptyDir volumes",
	explanation: "Info. Memory-backed volumes and the platform's own pods are left out.",
	target: func(s *scope, m *facts.Machine) {
		if !seesPods(s, m) {
			return
		}
		onDisk := func(v corev1.Volume) bool {
			return v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault
		}
		if pods := podsOn(s.proposal, m, func(d *drain.Displaced) bool {
			return drain.Live(d.Pod) && !drain.Platform(d.Pod) && slices.ContainsFunc(d.Pod.Spec.Volumes, onDisk)
		}); len(pods) > 0 {
			s.report(model.Info, m.Ref, "The emptyDir data of %s is lost.", describePods(pods)).about(podRefs(pods)...)
		}
	},
}
