package preflight

import (
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	// loopRounds are more than bad luck. Deletions within oneRound of each other have one cause, such as a zone's outage.
	loopRounds, oneRound = 3, 2 * time.Minute
	pauseKey             = "cluster.x-k8s.io/paused"
)

var remediationLoop = &check{
	id:      "remediation-loop",
	summary: "A health check deletes Machine after Machine",
	explanation: "A warning in `doctor`, from the events of at least three remediations in a row, the last within an hour. " +
		"No successor lives long enough to be reported as late, and each deletion takes its evidence with it.",
	fleet: eachHealthCheck(func(s *scope, hc facts.HealthCheck) {
		events := lastRun(remediationsBy(s.Snapshot, hc))
		if hc.Paused || rounds(events) < loopRounds {
			return
		}
		first, last := events[0].Time, events[len(events)-1].Time
		covered := selected(hc, s.Machines)
		ailing := slices.DeleteFunc(covered, func(m *facts.Machine) bool { return isHealthy(s.Snapshot, m) && m.Node != "" })
		if quiet := s.Time.Sub(last); quiet > time.Hour || quiet > complaintLife && len(ailing) == 0 {
			return
		}
		_, related := listMachines(ailing)
		pause := pauseHealthCheck(s.Snapshot, hc, "Pause it, so that the next Machine stays to be examined")
		s.report(model.Warning, churning(s.Snapshot, hc, events[len(events)-1]), "Health check %s has remediated %s in %s, the last %s ago. "+
			"Either each successor fails as the one before it did, or the check's timeouts are too short for a start.",
			hc.Name, text.Count(len(events), "Machine"), text.Duration(last.Sub(first)), text.Duration(s.Time.Sub(last))).
			about(hc.Ref).about(related...).
			offer(remedy.Safe("Compare its timeouts with how long a Machine takes to join", s.CLI.On("describe", hc.Ref)), pause)
	}),
}

// churning is the set of the Machine that went last, or the health check where that cannot be told.
func churning(s *facts.Snapshot, hc facts.HealthCheck, last facts.Event) model.Ref {
	found := hc.Ref
	longest := 0
	for _, set := range s.Sets {
		if strings.HasPrefix(last.Object.Name, set.Name+"-") && len(set.Name) > longest {
			found, longest = set.Ref, len(set.Name)
		}
	}
	return found
}

// remediationsBy returns one event for each Machine that a health check has given up, oldest first.
func remediationsBy(s *facts.Snapshot, hc facts.HealthCheck) []facts.Event {
	var events []facts.Event
	for _, event := range s.Events {
		remediated := event.Reason == "MachineDeleted" || event.Reason == "MachineMarkedUnhealthy"
		// Both APIs name it by its namespace and name, inside a longer path or at the end.
		named := strings.Contains(event.Message+"/", hc.Namespace+"/"+hc.Name+"/")
		if remediated && named && !slices.ContainsFunc(events, func(e facts.Event) bool { return e.Object.Name == event.Object.Name }) {
			events = append(events, event)
		}
	}
	return events
}

// lastRun leaves out what came before a lull, in which a successor has lived.
func lastRun(events []facts.Event) []facts.Event {
	const lull = 45 * time.Minute
	for i := len(events) - 1; i > 0; i-- {
		if events[i].Time.Sub(events[i-1].Time) > lull {
			return events[i:]
		}
	}
	return events
}

func rounds(events []facts.Event) int {
	count, began := 0, time.Time{}
	for _, event := range events {
		if event.Time.Sub(began) > oneRound {
			count, began = count+1, event.Time
		}
	}
	return count
}
