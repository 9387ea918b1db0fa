// Package ctrllog picks out of a Machine controller's log what the API does not show.
package ctrllog

import (
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// Kind is what a line reports.
type Kind int

// The kinds of line that explain a wait, or prove its end.
const (
	DrainFailed Kind = iota + 1
	// DrainError names the cause, where the DrainFailed that follows it only asks for a retry.
	DrainError
	EvictionRefused
	OtherCordoned
	DeleteFailed
	ExistsFailed
	Terminating
	NodeDeleteFailed
	FinalizerFailed
	SelfHosted
	ReconcileFailed
	// Deleted follows the provider's word that the instance no longer exists.
	Deleted
	// Creating begins a new instance, and so tells a namesake from the Machine before it.
	Creating
	// AwaitsLease and HasLease have the subject Lease.
	AwaitsLease
	HasLease
)

// Lease is the subject of the lines about leader election.
const Lease = "lease"

// Entry is one understood line.
type Entry struct {
	Kind Kind
	// Time is zero if the line carries no full timestamp.
	Time time.Time
	// Subject is the Machine's name; for OtherCordoned the node's, for EvictionRefused the pod's.
	Subject, Detail string
}

const name = `([a-z0-9][a-z0-9.-]*)`

type pattern struct {
	kind Kind
	// marker is a cheap test that spares most lines the expression.
	marker string
	re     *regexp.Regexp
}

// patterns are compiled when the first log is read, and not at each start.
var patterns = sync.OnceValue(func() []pattern {
	return []pattern{
		{DrainFailed, "failed to drain node", regexp.MustCompile(name + `: failed to drain node for machine: (.*)`)},
		{DrainError, "drain failed for machine", regexp.MustCompile(`drain failed for machine "` + name + `": (.*)`)},
		{DeleteFailed, "failed to delete machine", regexp.MustCompile(name + `: failed to delete machine: (.*)`)},
		{DeleteFailed, "Failed to delete machine", regexp.MustCompile(`Failed to delete machine "` + name + `": (.*)`)},
		{DeleteFailed, "Error deleting machine", regexp.MustCompile(`Error deleting machine object "?` + name + `"?[;:] (.*)`)},
		{ExistsFailed, "failed to check if machine", regexp.MustCompile(name + `: failed to check if machine exists: (.*)`)},
		{Terminating, "is being terminated", regexp.MustCompile(name + `: can't proceed deleting machine (.*)`)},
		{NodeDeleteFailed, "error deleting node", regexp.MustCompile(name + `: error deleting node for machine: (.*)`)},
		{FinalizerFailed, "failed to remove finalizer", regexp.MustCompile(name + `: failed to remove finalizer from machine: (.*)`)},
		{Deleted, "machine deletion successful", regexp.MustCompile(name + `: machine deletion successful()`)},
		{Creating, "triggers idempotent create", regexp.MustCompile(name + `: reconciling machine triggers idempotent create()`)},
		{OtherCordoned, "Drain not permitted", regexp.MustCompile(
			`Drain not permitted for node "` + name + `": found other control plane node \(` + name + `\)`)},
		{EvictionRefused, "will retry after", regexp.MustCompile(`(?P<detail>error when evicting pods/"` + name + `" -n .*)`)},
		{SelfHosted, "hosting this controller", regexp.MustCompile(
			`Deleting machine hosting this controller is not allowed.*machine "` + name + `"()`)},
		{AwaitsLease, "to acquire leader lease", regexp.MustCompile(`to acquire leader (lease)()`)},
		{HasLease, "uccessfully acquired lease", regexp.MustCompile(`uccessfully acquired (lease)()`)},
		{ReconcileFailed, `"Reconciler error"`, regexp.MustCompile(`err="(?P<detail>(?:[^"\\]|\\.)*)".* Machine="[^/"]*/` + name + `"`)},
	}
})

// parse reads one line.
func parse(line string) (Entry, bool) {
	for _, p := range patterns() {
		if !strings.Contains(line, p.marker) {
			continue
		}
		match := p.re.FindStringSubmatch(line)
		if match == nil {
			continue
		}
		entry := Entry{Kind: p.kind, Subject: match[1], Detail: match[2]}
		if p.re.SubexpIndex("detail") == 1 {
			entry.Subject, entry.Detail = match[2], strings.ReplaceAll(match[1], `\"`, `"`)
		}
		entry.Detail = strings.TrimSpace(entry.Detail)
		stamp, _, _ := strings.Cut(line, " ")
		entry.Time, _ = time.Parse(time.RFC3339Nano, stamp)
		return entry, true
	}
	return Entry{}, false
}

// Latest returns the last line of these kinds about a subject, or nil. A line with no time of its own counts as recent.
func Latest(lines []string, subject string, since time.Time, kinds ...Kind) *Entry {
	for _, line := range slices.Backward(lines) {
		if !strings.Contains(line, subject) {
			continue
		}
		entry, ok := parse(line)
		stale := !entry.Time.IsZero() && entry.Time.Before(since)
		if ok && !stale && entry.Subject == subject && slices.Contains(kinds, entry.Kind) {
			return &entry
		}
	}
	return nil
}

// Termination returns a line that the controller writes only once the provider has said that the instance is gone, or nil.
func Termination(lines []string, machine string, since time.Time) *Entry {
	return Latest(lines, machine, since, Deleted, NodeDeleteFailed, FinalizerFailed)
}
