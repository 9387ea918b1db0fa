package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func volumeWait(s *facts.Snapshot, m *facts.Machine) *cause {
	c := &cause{
		message: "It waits for volumes to detach: " + cmp.Or(attachedVolumes(s, m), text.Clip(m.Deletion.Message)) + ".",
		options: one(remedy.Safe("Stop the pods that still use them, and check the storage driver",
			s.WorkloadCLI.On("describe", model.NodeRef(m.Node)))),
	}
	onlyDaemons := true
	for _, pod := range s.Pods {
		if pod.Spec.NodeName == m.Node && len(drain.Claims(pod)) > 0 && !drain.Finished(pod) {
			c.related = append(c.related, podRef(pod))
			onlyDaemons = onlyDaemons && drain.OfDaemonSet(pod)
		}
	}
	if len(c.related) > 0 {
		c.message += " Pods with volumes: " + paths(c.related) + "."
	}
	if len(c.related) > 0 && onlyDaemons {
		c.message += " A drain leaves a DaemonSet's pods running, so their volumes never detach."
		c.options = append(c.options, skipVolumeWait(s, m))
	}
	if nodes.Unreachable(s.Nodes[m.Node]) {
		c.message += unreachableNote(s, m) + " Its kubelet can unmount nothing, so this wait does not end by itself."
		c.lasting, c.options = true, []remedy.Option{inspectInstance(s, m), declareOutOfService(s, m), skipVolumeWait(s, m)}
	}
	return c
}

// declareOutOfService has Kubernetes remove a dead Node's pods, and detach their volumes.
func declareOutOfService(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	const taint = "node.kubernetes.io/out-of-service=nodeshutdown:NoExecute"
	return remedy.Destructive("If the instance is surely off, declare its Node out of service, which removes its pods and detaches their volumes; "+
		"should it still run, they can be corrupted", s.WorkloadCLI.Admin("taint", "nodes", m.Node, taint))
}

// failureBesideVolumes is a provider's error that is not about the volumes, and outranks what they suggest; or nil.
func failureBesideVolumes(s *facts.Snapshot, m *facts.Machine) *cause {
	c := providerWait(s, m)
	if c == nil || !c.lasting || strings.Contains(c.message, "attached") {
		return nil
	}
	return c
}

func skipVolumeWait(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	key := m.API.SkipVolumeWaitAnnotation
	if key == "" {
		return remedy.Option{}
	}
	option := remedy.Disruptive("Skip only the wait for volumes; the instance is terminated with them attached")
	if provider.DestroysDisks(m.Instance.Provider) {
		option = remedy.Destructive("Skip only the wait for volumes; destroying the VM can then delete them, and their data")
	}
	return option.Then(s.CLI.On("annotate", m.Ref, key+"=")).UndoneBy(s.CLI.On("annotate", m.Ref, key+"-"))
}

func hostWait(s *facts.Snapshot, m *facts.Machine) *cause {
	host := hostOf(s, m)
	if host == nil || m.Deletion.Stage != facts.StageInstance || host.Consumer == "" {
		return nil
	}
	if host.StaysOn {
		return &cause{message: describeStaysOn(host), related: []model.Ref{host.Ref}, options: one(powerOff(s, host)), lasting: true}
	}
	return &cause{
		message:  describeHost(host),
		related:  []model.Ref{host.Ref},
		options:  mendHost(s, host),
		lasting:  host.Error != "",
		patience: time.Hour,
	}
}

func infraWait(s *facts.Snapshot, m *facts.Machine) *cause {
	infra := m.Infra
	if infra == nil || m.Deletion.Stage != facts.StageInstance {
		return nil
	}
	c := &cause{
		message: fmt.Sprintf("It waits for %s %s, which has finalizer %s.",
			infra.Kind, infra.Name, cmp.Or(strings.Join(infra.Finalizers, ", "), "none")),
		related: []model.Ref{infra.Ref}, lasting: infra.Stuck,
		options: one(remedy.Safe("Check that its provider is running, and read its log", lookInto(s, infra.Ref)...)),
	}
	if infra.Error != "" {
		c.message += " It reports: " + text.Clip(infra.Error)
		c.options = one(mendError(s, infra.Ref, infra.Error))
	}
	switch fault := m.Fault(facts.FaultNoInfraCluster, facts.FaultInfraPaused); {
	case fault != nil && fault.Kind == facts.FaultNoInfraCluster:
		c.message += fmt.Sprintf(" Its provider cannot terminate without %s %s, which does not exist.", fault.Object.Kind, fault.Object.Name)
		c.lasting, c.options = true, one(remedy.Safe(restoreOwner))
	case fault != nil && infra.PausedBy == "":
		c.message += " " + describeLinkPause(*fault)
		c.options = append(c.options, unannotate(s, unpauseOption(), fault.Object, nil, fault.Key))
	case infra.PausedBy != "":
		c.options = one(unannotate(s, unpauseOption(), infra.Ref, nil, infra.PausedBy))
	case providerHasFinished(m):
		c.message += " The provider has removed its own finalizer, so what is left is an add-on's."
		c.options = []remedy.Option{
			remedy.Safe("See to that add-on's controller"),
			remedy.Disruptive("If it is gone for good, remove only its finalizer; its own clean-up is skipped",
				removeFinalizers(s, infra.Ref, infra.Finalizers)...),
		}
	}
	return c
}

// providerHasFinished goes by the finalizers of the providers that are known to name theirs after the kind or its group.
func providerHasFinished(m *facts.Machine) bool {
	infra := m.Infra
	mayBeTheProviders := func(finalizer string) bool {
		return strings.Contains(finalizer, infra.APIGroup) || strings.Contains(strings.ToLower(finalizer), strings.ToLower(infra.Kind))
	}
	heldByFinalizers := !infra.DeletedAt.IsZero() && len(infra.Finalizers) > 0
	return provider.Named(infra.Kind) != "" && heldByFinalizers && !slices.ContainsFunc(infra.Finalizers, mayBeTheProviders)
}

// latestProviderReport is the latest from the log or from an event, with its source; nil if there is none.
func latestProviderReport(s *facts.Snapshot, m *facts.Machine) (*ctrllog.Entry, string) {
	entry := loggedSince(s, m, m.Name,
		ctrllog.DeleteFailed, ctrllog.ExistsFailed, ctrllog.Terminating, ctrllog.NodeDeleteFailed, ctrllog.FinalizerFailed, ctrllog.ReconcileFailed)
	event := eventSince(s, m, "FailedDelete")
	if event != nil && outranks(event, entry) {
		return &ctrllog.Entry{Kind: ctrllog.DeleteFailed, Detail: event.Message}, "its FailedDelete event"
	}
	return entry, "the controller's log"
}

// providerWait quotes the provider; nil if it has said nothing.
func providerWait(s *facts.Snapshot, m *facts.Machine) *cause {
	entry, source := latestProviderReport(s, m)
	if entry == nil || strings.Contains(entry.Detail, conflict) {
		return nil
	}
	quote := fmt.Sprintf(", says %s: %s", source, text.Clip(entry.Detail))
	c := &cause{
		lasting: true,
		stage:   facts.StageInstance,
		options: one(mendError(s, m.Ref, entry.Detail)),
	}
	switch {
	case entry.Kind == ctrllog.Terminating || ctrllog.Bare(entry.Detail):
		return &cause{stage: facts.StageInstance, message: stillTerminating + instanceState(m) + ".", options: one(inspectInstance(s, m))}
	case entry.Kind == ctrllog.DeleteFailed && provider.IsProgress(m.Instance.Provider, entry.Detail):
		return &cause{stage: facts.StageInstance, message: stillTerminating + instanceState(m) + quote, options: one(inspectInstance(s, m))}
	case entry.Kind == ctrllog.DeleteFailed:
		c.message = "The provider fails to delete the instance" + quote
		c.options = append(c.options, detachDisks(s, m, entry.Detail))
	case entry.Kind == ctrllog.ExistsFailed:
		c.message = "The provider cannot tell whether the instance still exists" + quote
	case entry.Kind == ctrllog.NodeDeleteFailed:
		c.stage, c.message = facts.StageNode, "The instance is gone, but the Node cannot be deleted"+quote
	case entry.Kind == ctrllog.FinalizerFailed:
		c.stage, c.message = facts.StageFinalizers, "The instance is gone, but the controller cannot remove its finalizer"+quote
	default:
		c.stage, c.message = m.Deletion.Stage, "The controller fails"+quote
	}
	if m.Node == "" {
		c.message = "The Machine has no node, so the drain is not the problem. " + c.message
	}
	return c
}

const stillTerminating = "The provider is still terminating the instance"

func instanceState(m *facts.Machine) string {
	if m.Instance.State == "" {
		return ""
	}
	return " (last seen " + m.Instance.State + ")"
}

// detachDisks is for a disk that holds a VM on vSphere. The provider detaches it once the drain counts as skipped.
func detachDisks(s *facts.Snapshot, m *facts.Machine, failure string) remedy.Option {
	risk, _ := riskToDisks(s, m)
	if !strings.Contains(failure, "additional attached disks") || risk != model.Warning {
		return remedy.Option{}
	}
	return remedy.Disruptive("Have the provider detach the disks, which keeps their files, and destroy the VM",
		s.CLI.OnMachine("delete", m.Ref, "--skip-drain"))
}
