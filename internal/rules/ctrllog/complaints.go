package ctrllog

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// kubectl's drain library, which OpenShift uses, lists its errors on one line.
	drainerPod = regexp.MustCompile(`error when (?:evicting pods/"` + name + `" -n "` + name + `"` +
		`|waiting for pod "` + name + `" in namespace "` + name + `")[^:]*:? ?`)
	// Cluster API gives each reason a line of its condition.
	conditionLine = regexp.MustCompile(`(?m)^\s*\* Pods? ([^:]+): (.*)$`)
	conditionPod  = regexp.MustCompile(name + `/` + name)

	bareRetry = regexp.MustCompile(`(?i)^(.*(machine|requeued): )?requeue in: \S+$`)
	routine   = regexp.MustCompile(`(?i)^$|disruption ?budget|global timeout reached|` +
		`context deadline exceeded$|exceed context deadline|deletionTimestamp set|waiting for completion`)
	webhook = regexp.MustCompile(`webhook "([^"]+)"`)
)

// Pod is a pod that a drain error names.
type Pod struct {
	Namespace, Name string
	// Evicted is true if the eviction was accepted and the pod has not ended.
	Evicted bool
	// Why is what the error says of this pod.
	Why string
}

// Pods returns the pods that a drain's error or condition names.
func Pods(complaint string) []Pod {
	var pods []Pod
	reasons := drainerPod.Split(complaint, -1)
	for i, m := range drainerPod.FindAllStringSubmatch(complaint, -1) {
		why := strings.TrimRight(reasons[i+1], ",] ")
		pods = append(pods, Pod{Name: m[1] + m[3], Namespace: m[2] + m[4], Evicted: m[3] != "", Why: why})
	}
	for _, line := range conditionLine.FindAllStringSubmatch(complaint, -1) {
		for _, m := range conditionPod.FindAllStringSubmatch(line[1], -1) {
			pods = append(pods, Pod{Namespace: m[1], Name: m[2], Evicted: strings.Contains(line[2], "deletionTimestamp set"), Why: line[2]})
		}
	}
	return pods
}

// Routine is true if the error says no more than the pod and its budgets show.
func (p Pod) Routine() bool { return p.Webhook() == "" && routine.MatchString(p.Why) }

// Webhook names the webhook that refused the eviction or could not be called; empty if none did.
func (p Pod) Webhook() string {
	if m := webhook.FindStringSubmatch(p.Why); m != nil {
		return m[1]
	}
	return ""
}

// Bare is true of an error that only asks for a retry.
func Bare(complaint string) bool { return bareRetry.MatchString(complaint) }

// NamesCause is false of a drain error that only asks for a retry, or says that time ran out.
func NamesCause(complaint string) bool {
	pods := Pods(complaint)
	if len(pods) > 0 {
		return slices.ContainsFunc(pods, func(p Pod) bool { return !p.Routine() })
	}
	return !Bare(complaint) && !routine.MatchString(complaint)
}
