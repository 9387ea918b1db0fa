package cluster

import (
	"context"
	"errors"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// relistEvery applies only to a user who may not watch a resource.
const relistEvery = 5 * time.Second

// Watch keeps the view current until ctx ends; the channel signals a change. Call it once.
// connection, if not nil, hears on another goroutine when contact is lost, when the kind of loss changes, and with nil when it is back.
func (v *View) Watch(ctx context.Context, connection func(error)) <-chan struct{} {
	v.watching = ctx
	v.connection = connection
	v.lost = map[*listing]error{}
	v.startWatches()
	return v.changed
}

// Explain adds what it takes to say why a deletion waits: budgets, events and the controller's log.
// A watched view keeps them current too.
func (v *View) Explain(ctx context.Context) {
	v.deep = true
	v.complete(ctx, model.Intent{})
	if v.watching != nil {
		v.startWatches()
		v.followLog(v.Snapshot().Controller)
	}
}

// Departed returns an InfraMachine as it was at its very end, which no Snapshot need have shown.
// It is nil unless a watch has seen it go.
func (v *View) Departed(infra *facts.Infra) *facts.Infra {
	for _, f := range v.listings {
		if last := f.lastStateOf(infra.UID); last != nil {
			return last.model(f.query.Resource)
		}
	}
	return nil
}

func (v *View) signal() {
	select {
	case v.changed <- struct{}{}:
	default:
	}
}

func (v *View) startWatches() {
	for _, f := range v.listings {
		live, isLive := f.source.(*kube.Client)
		version, err := f.state()
		essentialGap := err != nil && f.essential
		mayBeRead := version != "" || kube.Transient(err) || essentialGap
		needed := f.essential || v.deep
		if isLive && !f.watched && mayBeRead && needed {
			f.watched = true
			go v.keepCurrent(v.watching, live, f)
		}
	}
}

// keepCurrent lists again after every break, which also catches whatever happened during it.
func (v *View) keepCurrent(ctx context.Context, live *kube.Client, f *listing) {
	report := func(err error) {
		if ctx.Err() == nil {
			v.report(f, err)
		}
	}
	backoff := kube.Backoff()
	for ctx.Err() == nil {
		started := time.Now()
		err := v.watchOrPoll(ctx, live, f)
		if time.Since(started) > kube.LongestBackoff { // a watch that breaks at once goes on backing off
			backoff = kube.Backoff()
		}
		report(err)
		if err == nil {
			continue
		}
		_ = backoff.Until(ctx, false, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
			err := v.relist(ctx, live, f)
			report(err)
			return err == nil, nil
		})
	}
}

// watchOrPoll returns an error if the listing has fallen behind.
func (v *View) watchOrPoll(ctx context.Context, live *kube.Client, f *listing) error {
	version, unread := f.state()
	err := unread
	if unread == nil {
		err = live.Watch(ctx, f.query, version, func(object metav1.Object, deleted bool) {
			f.apply(object, deleted)
			v.signal()
		})
	}
	if !apierrors.IsForbidden(err) || !kube.Sleep(ctx, relistEvery) {
		return err
	}
	err = v.relist(ctx, live, f)
	if unread != nil {
		return nil //nolint:nilerr // it is a gap already, and the right may yet be given
	}
	return err
}

// relist keeps the old objects on failure: an outage must not look like a deletion.
func (v *View) relist(ctx context.Context, live *kube.Client, f *listing) error {
	q := f.query
	q.Cached = false
	list, err := live.List(ctx, q)
	if apierrors.IsForbidden(err) {
		return kube.Explain(err, "list", q.String(), q.Namespace)
	}
	if err == nil {
		f.set(list, nil)
		v.signal()
	}
	return err
}

// report notes that an essential watch is broken, or with nil that it works, and tells of any change in the worst loss.
func (v *View) report(f *listing, err error) {
	if !f.essential || v.connection == nil {
		return
	}
	if err != nil && f.elsewhere {
		err = kube.WorkloadError{Cause: err}
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	v.lost[f] = err
	var worst error
	for _, loss := range v.lost {
		if severity(loss) > severity(worst) {
			worst = loss
		}
	}
	if severity(worst) != severity(v.told) {
		v.told = worst
		v.connection(worst)
	}
}

// severity puts what a person has to mend above what passes by itself, and the Machines' cluster above the workload's.
func severity(loss error) int {
	switch {
	case loss == nil:
		return 0
	case errors.As(loss, &kube.WorkloadError{}):
		return 1
	case kube.LoggedOut(loss):
		return 4
	case apierrors.IsForbidden(loss):
		return 3
	}
	return 2
}
