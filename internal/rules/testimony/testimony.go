// Package testimony tells what is not normal among the conditions of any kind of object, also one that it has never seen.
package testimony

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Condition has the fields that all conventions share.
type Condition struct {
	Type, Status, Severity, Reason, Message string
	Since                                   time.Time
}

// A condition's type says which of its values is the normal one.
var (
	// neutral says nothing of health, or is judged by a check of its own.
	neutral = names(`^(Paused|UpToDate|MachinesUpToDate|.*MachinesUpToDate|Drainable|Terminable|Drained|AvailableFor.*|` +
		`.*(Upgradeable|RetrievedUpdates|Disabled|Enabled|Supported|Changed|HookSucceeded))$|^Deprecated`)
	// activity is True while work is under way.
	activity = names(`^(Scaling(Up|Down)|RollingOut|Remediating|Deleting|Updating|Upgrading|Reconciling|Pending)$|` +
		`(Progressing|InProgress|Creating|Updating|Upgrading|Deleting)$|^(Updating|Autoscaling|Autorepair)[A-Z]`)
	// badIfTrue names a fault.
	badIfTrue = names(`Degraded|Error|Fail(ed|ure|ing)|Problem|Pressure|Unavailable|Unhealthy|Unreachable|Deadlock|Stalled|Stuck|` +
		`Blocked|Conflict|Terminating|Corrupt|Read[oO]nly|Frequent|Exhausted|Exceeded|Expired|Missing|Broken|Lost|Down$|NotReady|Invalid`)
	// denial turns that around, as in NoDiskPressure.
	denial = regexp.MustCompile(`^No[A-Z]`)
	// goodIfTrue names a state that is wanted.
	goodIfTrue = names(`(Ready|Healthy|Available|Succeeded|Running|Reachable|Connected|Valid|Synced|Up|OK|Ok)$`)
	// achievement names what has been done for a Node.
	achievement = names(`(Installed|Configured|Initialized|Registered|Enabled|Applied|Completed|Loaded|IsVoter)$`)
	// summary sums up other conditions, or follows a Machine through its start and its end.
	summary = names(`^(Ready|Available|Resized|TopologyReconciled|InstanceExists|HealthCheckSucceeded|Initialized|` +
		`(Machines|MachineSet|ControlPlane|Infrastructure|Bootstrap|BootstrapConfig|Node|Replicas|\w+Machines)Ready|` +
		`(ControlPlane|Workers|EtcdMembers)Available|ControlPlaneInitialized|MachinesSpecUpToDate|EtcdMembersDegraded|RemoteConnectionProbe|` +
		`DrainingSucceeded|VolumeDetachSucceeded|(Node|EtcdCluster|ControlPlaneComponents|EtcdMember|\w+Pod)Healthy)$`)
)

var (
	failure = regexp.MustCompile(`(?i)fail|error|invalid|denied|forbidden|unauthori[sz]ed|exceed|insufficient|cannot|can't|could not|unable|` +
		`timed? ?out|not ?found|does ?not ?exist|refused|expired|crash`)
	// harmless are the reasons with which a condition is False on purpose.
	harmless = regexp.MustCompile(`(?i)succe(ss|ed)|AsExpected|Not(Applicable|Required|Needed|Configured|Enabled|Requested)|` +
		`Disabled|NoReplicas|Skipped`)
)

// refusedInput is HyperShift's reason for a setting that it cannot enable.
const refusedInput = "ValidationFailed"

// NamesFailure is true of words that tell of an error, and not of a wait.
func NamesFailure(words string) bool { return failure.MatchString(words) }

// Of returns the statements among an object's conditions.
func Of(conditions []Condition) []facts.Statement { return collect(conditions, isAbnormal) }

// OfNode leaves out Ready, which has a check of its own. A Node's other conditions name problems, unless they say otherwise.
func OfNode(conditions []Condition) []facts.Statement {
	return collect(conditions, func(c Condition) bool {
		switch {
		case c.Type == "Ready":
			return false
		case namesFault(c.Type) || goodIfTrue.MatchString(c.Type) || achievement.MatchString(c.Type):
			return isAbnormal(c)
		}
		return c.Status == "True" || c.Status == "False" && NamesFailure(c.Reason) && !denial.MatchString(c.Reason)
	})
}

func collect(conditions []Condition, abnormal func(Condition) bool) []facts.Statement {
	var all []facts.Statement
	for _, c := range conditions {
		statement := facts.Statement{Subject: c.Type + " is " + c.Status, Reason: c.Reason, Message: c.Message, Since: c.Since}
		switch {
		case neutral.MatchString(c.Type) && c.Reason != refusedInput:
			continue
		case activity.MatchString(c.Type) && c.Status == "True":
			statement.Kind = facts.Activity
		case activity.MatchString(c.Type):
			if c.Severity != "Error" && !hasGivenUp(c) {
				continue
			}
		case awaitsInspection(c):
			statement.Kind = facts.Summary
		case !abnormal(c):
			continue
		case summary.MatchString(c.Type):
			statement.Kind = facts.Summary
		}
		statement.Grave = c.Severity == "Error" || NamesFailure(c.Reason) && !awaitsInspection(c) || namesFault(c.Type)
		all = append(all, statement)
	}
	return all
}

// hasGivenUp is true of work that has stopped for an error. An operator's "AsExpected" and "NotFailed" are none.
func hasGivenUp(c Condition) bool {
	return NamesFailure(c.Reason) && !strings.HasPrefix(c.Reason, "No")
}

// awaitsInspection is what a control plane's owner says of a Machine that it cannot look into yet.
func awaitsInspection(c Condition) bool {
	return c.Status == "Unknown" && (strings.HasSuffix(c.Reason, "InspectionFailed") || strings.HasPrefix(c.Message, "Waiting for"))
}

func namesFault(kind string) bool {
	kind = strings.ReplaceAll(kind, "FailureDomain", "")
	return badIfTrue.MatchString(kind) && !denial.MatchString(kind) && !goodIfTrue.MatchString(strings.TrimSuffix(kind, "NotReady"))
}

func isAbnormal(c Condition) bool {
	switch {
	case namesFault(c.Type):
		return c.Status == "True"
	case c.Status == "True":
		return NamesFailure(c.Reason) && !denial.MatchString(c.Reason) && !goodIfTrue.MatchString(c.Type)
	case c.Severity == "Error" || c.Severity == "Warning":
		return true
	case harmless.MatchString(c.Reason) && !strings.Contains(c.Reason, "Unsucce") && !NamesFailure(c.Message):
		return false
	case c.Status == "Unknown" && strings.Contains(c.Message, "not configured"):
		return false
	case c.Status == "False":
		return true
	}
	return NamesFailure(c.Reason+" "+c.Message) || goodIfTrue.MatchString(c.Type) && c.Message != ""
}

// Rank is lowest for the most telling statement. An error outranks a wait, whoever tells of it.
func Rank(s facts.Statement) int {
	rank := 2 * int(s.Kind)
	if !s.Grave {
		rank += 8
	}
	if s.Message == "" {
		rank++
	}
	return rank
}

// Order puts the most telling first, and drops a statement that only repeats an earlier one.
func Order(statements []facts.Statement) []facts.Statement {
	slices.SortStableFunc(statements, func(a, b facts.Statement) int { return cmp.Compare(Rank(a), Rank(b)) })
	var kept []facts.Statement
	for _, s := range statements {
		if !slices.ContainsFunc(kept, func(earlier facts.Statement) bool { return Words(earlier) == Words(s) }) {
			kept = append(kept, s)
		}
	}
	return kept
}

// Words are those by which a statement is known, on one line.
func Words(s facts.Statement) string {
	return strings.TrimSuffix(strings.Join(strings.Fields(cmp.Or(s.Message, s.Reason, s.Subject)), " "), ".")
}
