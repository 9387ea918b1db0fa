package dump

import (
	"bufio"
	"cmp"
	"io"
	"slices"
	"strings"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

// times returns moments that cannot lie after the capture.
func times(object metav1.Object) []time.Time {
	all := []time.Time{object.GetCreationTimestamp().Time}
	if deleted, grace := object.GetDeletionTimestamp(), object.GetDeletionGracePeriodSeconds(); deleted != nil && grace != nil {
		all = append(all, deleted.Add(-time.Duration(*grace)*time.Second))
	} else if deleted != nil {
		all = append(all, deleted.Time)
	}
	switch o := object.(type) {
	case *corev1.Node:
		for _, c := range o.Status.Conditions {
			all = append(all, c.LastHeartbeatTime.Time)
		}
	case *corev1.Event:
		all = append(all, o.LastTimestamp.Time, o.EventTime.Time)
		if o.Series != nil {
			all = append(all, o.Series.LastObservedTime.Time)
		}
	case *coordinationv1.Lease:
		if o.Spec.RenewTime != nil {
			all = append(all, o.Spec.RenewTime.Time)
		}
	}
	return all
}

// readTimestamp takes the lines that oc writes at the start and the end of a capture.
func (d *Dump) readTimestamp(text io.Reader) error {
	lines := bufio.NewScanner(text)
	for lines.Scan() {
		line := lines.Text()
		words := strings.Fields(line)
		t, err := time.Parse("2006-01-02 15:04:05.999999999 -0700", strings.Join(words[:min(len(words), 3)], " "))
		if err != nil {
			t, _ = time.Parse(time.RFC3339, strings.TrimSpace(line))
		}
		if t.After(d.captured) {
			d.captured = t
		}
	}
	return lines.Err()
}

// Now is the time of the capture, or failing that the latest time in it.
func (d *Dump) Now() time.Time {
	if d.captured.IsZero() {
		return d.newest
	}
	return d.captured
}

// Clocked is false if nothing in it ticks, as heartbeats, leases and events do, so that Now may be far too early.
func (d *Dump) Clocked() bool {
	ticks := func(kind schema.GroupKind) bool {
		return kind.Kind == "Node" || kind.Kind == "Lease" || kind.Kind == "Event"
	}
	return !d.captured.IsZero() || slices.ContainsFunc(d.Kinds(), ticks)
}

// Supplement names the file into which what a capture lacks is fetched later.
const Supplement = "missing.json"

// Supplemented is true if a Supplement is among the files.
func (d *Dump) Supplemented() bool { return d.supplemented }

func (d *Dump) noteTimes(object metav1.Object, supplement bool) {
	for _, t := range times(object) {
		if t.After(d.newest) {
			d.newest = t
		}
		if t.After(d.original) && !supplement {
			d.original = t
		}
	}
}

// Original is Now without the Supplement, by whose time every Lease of the capture has run out.
func (d *Dump) Original() time.Time { return cmp.Or(d.captured, d.original) }
