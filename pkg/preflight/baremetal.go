package preflight

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/labels"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/testimony"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var bareMetalHost = &check{
	id:      "baremetal-host",
	summary: "The state of the BareMetalHost behind a Machine",
	explanation: "A warning for a host with an error, which can hold its deprovisioning, and before a deletion that wipes its disks, " +
		"or that waits until someone powers an externally provisioned host off. An error for `replace` without a spare host.",
	machine: func(s *scope, m *facts.Machine) {
		if m.Hosts == nil || !s.require(m, facts.EvidenceHosts) {
			return
		}
		host := hostOf(s.Snapshot, m)
		switch {
		case host == nil:
		case host.Error != "":
			s.report(model.Warning, m.Ref, "%s%s", describeHost(host), s.ifDeleting(m, " Deprovisioning cannot finish until that is fixed.")).
				about(host.Ref).offer(mendHost(s.Snapshot, host)...)
		case m.Deletion != nil:
			s.report(model.Info, m.Ref, "%s", describeHost(host)).about(host.Ref)
		}
	},
	target: func(s *scope, m *facts.Machine) {
		if m.Hosts == nil || m.Deletion != nil || !s.require(m, facts.EvidenceHosts) {
			return
		}
		if host := hostOf(s.Snapshot, m); host != nil && host.Wipes {
			s.report(model.Warning, m.Ref, "Deprovisioning wipes the disks of BareMetalHost %s.", host.Name).about(host.Ref).
				offer(remedy.Safe("To keep them", setCleaning(s.Snapshot, host, "disabled")).UndoneBy(setCleaning(s.Snapshot, host, "metadata")))
		}
		if host := hostOf(s.Snapshot, m); host != nil && host.StaysOn {
			s.report(model.Warning, m.Ref, "%s", describeStaysOn(host)).about(host.Ref).fix("Be ready to power it off once the node is drained")
		}
		marker := machineset.MarkerOf(s.Set(m.Owner), m.Ref)
		grown := marker != nil && marker.Step != record.Queued
		if getsSuccessorFirst(s.proposal, m) && !grown && !hasSpareHost(s.Snapshot, m) {
			s.report(model.Error, m.Ref, "No spare BareMetalHost matches this Machine, so a successor could never be provisioned.").
				offer(remedy.Safe("Add a host"), deleteOption(s.Snapshot, "Delete the Machine, which reprovisions its own host", m.Ref))
		}
	},
	refuses: true,
}

func hasSpareHost(s *facts.Snapshot, m *facts.Machine) bool {
	return slices.ContainsFunc(s.Hosts, func(h facts.Host) bool { return h.Spare && m.Hosts.Matches(labels.Set(h.Labels)) })
}

func hostOf(s *facts.Snapshot, m *facts.Machine) *facts.Host {
	if m.Hosts == nil {
		return nil
	}
	for i, host := range s.Hosts {
		consumedByInfra := m.Infra != nil && host.Consumer == m.Infra.Name
		released := host.Consumer == "" && host.Name == m.Instance.ID
		if host.Consumer == m.Name || consumedByInfra || released {
			return &s.Hosts[i]
		}
	}
	return nil
}

func describeHost(host *facts.Host) string {
	if host.Error != "" {
		return fmt.Sprintf("BareMetalHost %s is %s, and reports: %s.", host.Name, host.State, text.Clip(host.Error))
	}
	return fmt.Sprintf("BareMetalHost %s is %s.", host.Name, host.State)
}

func describeStaysOn(host *facts.Host) string {
	return fmt.Sprintf("BareMetalHost %s is externally provisioned. "+
		"The deletion waits until it is powered off, which from OpenShift 4.19 the controller leaves to you.", host.Name)
}

func powerOff(s *facts.Snapshot, host *facts.Host) remedy.Option {
	setOnline := func(online bool) string {
		return s.CLI.On("patch", host.Ref, mergePatch(fmt.Sprintf(`{"spec":{"online":%t}}`, online))...)
	}
	return remedy.Disruptive("Power the host off; whatever still runs on it stops", setOnline(false)).UndoneBy(setOnline(true))
}

// mendHost goes by the step that has failed.
func mendHost(s *facts.Snapshot, host *facts.Host) []remedy.Option {
	look := func(summary string) remedy.Option { return remedy.Safe(summary, lookInto(s, host.Ref)...) }
	switch step := host.ErrorType; {
	case host.Error == "":
		return one(look("See how far the host has come"))
	case host.State == "deprovisioning" && host.Wipes && strings.Contains(strings.ToLower(host.Error), "clean"):
		skip := remedy.Disruptive("Set automatedCleaningMode to disabled; the host is then released with its data still on its disks",
			setCleaning(s, host, "disabled")).UndoneBy(setCleaning(s, host, "metadata"))
		return []remedy.Option{look("Check on the host's console that it boots the cleaning image, and reaches the provisioning service"), skip}
	case strings.Contains(step, "registration") || strings.Contains(step, "power"):
		return one(look(cmp.Or(testimony.Advice(host.Error), "Check that the host's BMC answers at its address")))
	}
	return one(look(cmp.Or(testimony.Advice(host.Error), "Fix what the error names, and watch the host's console")))
}

func setCleaning(s *facts.Snapshot, host *facts.Host, mode string) string {
	return s.CLI.On("patch", host.Ref, mergePatch(`{"spec":{"automatedCleaningMode":"`+mode+`"}}`)...)
}
