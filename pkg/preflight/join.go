package preflight

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/nodes"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var noNode = &check{
	id:      "no-node",
	summary: "The Machine has no instance, or its instance has not joined the cluster",
	explanation: "Info while it may still be starting. A warning once its [stage](joining.md#stages) has lasted 20 minutes (90 on bare metal), " +
		"or its certificate request has been pending for 5. It names the stage, and quotes what the Machine's objects say. " +
		"Its deletion skips the drain, so skipping the drain cannot help one that hangs.",
	machine: func(s *scope, m *facts.Machine) {
		if !awaitsNode(s.proposal, m) {
			return
		}
		message := "This Machine has no instance"
		if m.HasInstance() {
			message = "This Machine's instance has not joined as a Node"
		}
		consequence := s.ifDeleting(m, " There is nothing to drain, so the drain cannot be what holds its deletion.")
		if !isOverdue(s.Snapshot, m) {
			s.report(model.Info, m.Ref, "%s yet.%s", message, consequence)
			return
		}
		if s.Time.Sub(m.Created) >= drain.JoinAllowance(m) {
			message += fmt.Sprintf(", more than %s after its creation", text.Duration(drain.JoinAllowance(m)))
		}
		why := whyNoNode(s.Snapshot, m)
		s.report(model.Warning, m.Ref, "%s. %s%s", message, why.message, consequence).about(why.related...).offer(why.options...)
	},
}

// awaitsNode is true of a Machine that should get a Node. A survey leaves the deleting and the failed ones to their own checks.
func awaitsNode(s *proposal, m *facts.Machine) bool {
	needsNone := m.Nodeless && m.HasInstance()
	if m.Node != "" || needsNone || m.Created.IsZero() || nodes.Unlinked(s.Snapshot, m) != nil {
		return false
	}
	ended := m.Deletion != nil || m.Error != ""
	return s.judging() || !ended
}

func isOverdue(s *facts.Snapshot, m *facts.Machine) bool {
	if place := life.Of(s, m); place.Stage < life.AtRest {
		return place.Overdue()
	}
	return s.Time.Sub(m.Created) >= drain.JoinAllowance(m)
}

func whyNoNode(s *facts.Snapshot, m *facts.Machine) *cause {
	own := life.Requests(s, m)
	switch stage := life.Of(s, m).Stage; {
	case len(runsElsewhere(s, m)) > 0:
		return leftoverMaster(s, m)
	case stage == life.BootstrapData:
		config := m.Joining.Bootstrap
		return quoteOrAsk(s, m, fmt.Sprintf("It waits for bootstrap data from %s %s.", config.Kind, config.Name), config)
	case !m.HasInstance() && m.Infra != nil:
		return quoteOrAsk(s, m, fmt.Sprintf("It waits for %s %s.", m.Infra.Kind, m.Infra.Name), m.Infra.Ref)
	case stage == life.Created:
		return quoteOrAsk(s, m, "No controller has given it a phase.", m.Ref)
	case !m.HasInstance():
		return quoteOrAsk(s, m, "It waits for its provider.", m.Ref)
	case len(own) > 0:
		message := "It waits for the approval of certificate request " + paths(requestRefs(own)) + "." + describeObjection(s, m, own[0])
		return &cause{message: message, related: requestRefs(own), options: approveOptions(s, own[0])}
	case stage == life.PoweredOn:
		return &cause{
			message: "The provider reports it as " + m.Instance.State + ".",
			options: []remedy.Option{remedy.Safe("Find out why it is off", lookInto(s, m.Ref)...), inspectInstance(s, m)},
		}
	}
	c := withOldBootImage(s, whyNoRequest(s, m))
	if m.Infra != nil && len(c.related) == 0 && slices.ContainsFunc(quotesAbout(s, m), func(q quote) bool { return q.by.Kind == m.Infra.Kind }) {
		c = quoteOrAsk(s, m, "Its provider does not call it ready.", m.Infra.Ref)
		c.options = append(c.options, readConsole(s, m))
	}
	c.options = append(c.options, startOver(s, m))
	return c
}

// startOver applies to a Machine that is seen to have no Node, and whose owner makes another: a mended template changes no Machine that exists.
func startOver(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	planeStands := slices.ContainsFunc(s.Machines, func(other *facts.Machine) bool { return other.HoldsEtcd() && nodes.Ready(s.Nodes[other.Node]) })
	replaceable := !m.ControlPlane() || m.Infra != nil && planeStands
	if m.Node != "" || m.Owner.Name == "" || m.Deletion != nil || !replaceable || s.Unread(facts.EvidenceNodes, "") != "" {
		return remedy.Option{}
	}
	return deleteOption(s, "If the cause is in its template, fix that first, and then delete it, since only a successor gets the change", m.Ref)
}

// quoteOrAsk adds the best word on a wait, which is the awaited object's own if it has one; or else says whose log will tell.
func quoteOrAsk(s *facts.Snapshot, m *facts.Machine, wait string, awaited model.Ref) *cause {
	quotes := slices.DeleteFunc(quotesAbout(s, m), func(q quote) bool {
		repeats := q.by.Kind == "Machine" && !q.own() && !q.Grave
		return repeats || q.Reason+q.Message == ""
	})
	if len(quotes) == 0 || complaintOf(s, m) != nil {
		return &cause{message: wait, options: one(remedy.Safe("Its controller's log will say why", lookInto(s, awaited)...))}
	}
	best := quotes[0]
	i := slices.IndexFunc(quotes, func(q quote) bool { return q.by.Kind == awaited.Kind })
	if i >= 0 && !best.Grave && awaited == m.Joining.Bootstrap {
		best = quotes[i]
	}
	return &cause{message: wait + " " + best.sentence(m.Ref), related: []model.Ref{best.by.Ref}, options: one(best.followUp(s))}
}

// whyNoRequest is for an instance that has not been heard from.
func whyNoRequest(s *facts.Snapshot, m *facts.Machine) *cause {
	console := readConsole(s, m)
	if unclaimed := unclaimedRequests(s); len(unclaimed) > 0 {
		return &cause{
			message: "A pending certificate request may be this instance's: " + paths(requestRefs(unclaimed)) + "." +
				describeObjection(s, m, unclaimed[0]),
			related: requestRefs(unclaimed),
			options: []remedy.Option{
				approveOptions(s, unclaimed[0])[0], console,
				remedy.Disruptive("Approve it only once you know whose it is, since that admits a node to the cluster",
					approveCommand(s, unclaimed[0])),
			},
		}
	}
	if unread := cmp.Or(s.Unread(facts.EvidenceNodes, ""), s.Unread(facts.EvidenceJoinRequests, "")); unread != "" {
		list := shell.Command(s.WorkloadCLI, "get", "nodes,certificatesigningrequests")
		return &cause{
			message: "Whether it has asked to join is not known, since " + unread + ".",
			options: []remedy.Option{remedy.Safe("Look for one", list), console},
		}
	}
	return &cause{message: "It has no certificate request pending.", options: []remedy.Option{console, inspectInstance(s, m)}}
}

func withOldBootImage(s *facts.Snapshot, c *cause) *cause {
	if doubt := describeOldBootImage(s); doubt != "" && len(c.related) == 0 {
		c.message += " " + doubt
		images := model.Ref{Kind: "ConfigMap", Namespace: "openshift-machine-config-operator", Name: "coreos-bootimages"}
		c.options = append(c.options, remedy.Safe("Compare the set's image with the current ones", s.CLI.On("get", images, "-o", "yaml")))
	}
	return c
}

func readConsole(s *facts.Snapshot, m *facts.Machine) remedy.Option {
	option := remedy.Safe("Read the instance's console, and check that it boots and reaches the API server")
	if command := provider.Console(provider.RecordOf(m, s.Cluster)); command != "" {
		return option.Then(command)
	}
	return option
}

// unclaimedRequests are the pending requests to join that cannot be told to be any Machine's.
func unclaimedRequests(s *facts.Snapshot) []facts.JoinRequest {
	return slices.DeleteFunc(slices.Clone(s.JoinRequests), func(request facts.JoinRequest) bool {
		claimed := slices.ContainsFunc(s.Machines, func(m *facts.Machine) bool { return nodes.GoesBy(m, request.Node) })
		return request.Serving || claimed || s.Nodes[request.Node] != nil
	})
}

// oldestBootImage is the release below which OpenShift does not support new instances.
var oldestBootImage = version.MajorMinor(4, 13)

func describeOldBootImage(s *facts.Snapshot) string {
	image, err := version.ParseGeneric(s.BootImage.Release)
	running, unknown := version.ParseGeneric(s.Cluster.Version)
	if err != nil || unknown != nil || image.AtLeast(oldestBootImage) || running.Minor() <= image.Minor() {
		return ""
	}
	if s.BootImage.Recorded {
		return fmt.Sprintf("The cluster's oldest boot image is of %s, and one older than %s may not boot into this release.", image, oldestBootImage)
	}
	return fmt.Sprintf("The cluster was installed with %s. If its set still boots that image, it may be too old for this release.", image)
}

// runsElsewhere returns the control-plane Nodes, if a master Machine has no instance and no Machine has made any of them.
func runsElsewhere(s *facts.Snapshot, m *facts.Machine) []string {
	hasOne := func(other *facts.Machine) bool { return other.ControlPlane() && other.HasInstance() }
	if !m.ControlPlane() || m.Infra != nil || nodes.Unlinked(s, m) != nil || slices.ContainsFunc(s.Machines, hasOne) {
		return nil
	}
	return slices.DeleteFunc(slices.Sorted(maps.Keys(s.Nodes)), func(name string) bool { return !nodes.ControlPlane(s.Nodes[name]) })
}

func leftoverMaster(s *facts.Snapshot, m *facts.Machine) *cause {
	return &cause{
		message: "The control plane runs on Nodes " + text.List(runsElsewhere(s, m)) + ", which no Machine made. " +
			"So this one is probably left from the installer's manifests, and if its provider could act, it would add a master.",
		options: one(deleteOption(s, "If the masters were provisioned by hand, and it has no instance, delete the Machine", m.Ref)),
	}
}
