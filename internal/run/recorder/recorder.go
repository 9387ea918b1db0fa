// Package recorder makes the record of an instance that may outlive its Machine.
package recorder

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

// Author signs new records.
type Author struct {
	Client *kube.Client
	// ServerCA is the fingerprint of the cluster's certificate authority.
	ServerCA string
	// Why is the user's own reason.
	Why string
}

// Stamp adds to a new record who made it, when and why.
func (a Author) Stamp(ctx context.Context, r model.Record, reason string) model.Record {
	r.FormatVersion = record.Format
	r.Reason = reason
	r.Why = a.Why
	r.State = model.StateRecorded
	r.ServerCA = a.ServerCA
	r.RecordedBy = a.Client.User(ctx)
	r.UpdatedAt = a.Client.Now().UTC()
	r.RecordedAt = r.UpdatedAt.Truncate(time.Second)
	return r
}

const watchedReason = "its deletion was watched"

// Recorder keeps the records of one operation. Use it from one goroutine. An interrupt stops none of its writes.
type Recorder struct {
	Author  Author
	Cluster model.Cluster
	Store   *orphan.Store
	Report  *progress.Reporter

	// Orphan is the record of an instance that is being left behind; nil while there is none.
	Orphan *model.Record
	// Unproven is the pending record of a deletion that has ended with neither proof nor doubt; nil while there is none.
	Unproven *model.Record

	// ahead holds the pending records as they were last stored, by their Machine.
	ahead     map[model.Ref]model.Record
	announced string
}

// Ahead stores an instance's identity before its Machine is put at risk.
func (r *Recorder) Ahead(ctx context.Context, m *facts.Machine) error {
	return r.Track(ctx, m, r.ahead[m.Ref].Doubt)
}

// Track is Ahead with the trouble that the deletion is in, which makes an orphan of the instance should the Machine vanish.
// It writes only if something has changed.
func (r *Recorder) Track(ctx context.Context, m *facts.Machine, trouble string) error {
	stored, done := r.ahead[m.Ref]
	sameInstance := stored.ProviderID == m.Instance.ProviderID && stored.InstanceID == m.Instance.ID && stored.Node == m.Node
	unchanged := done && sameInstance && stored.Doubt == trouble
	if unchanged || !m.MayHaveInstance() {
		return nil
	}
	if trouble == "" && stored.Doubt == "" {
		return r.savePending(ctx, m, record.AheadReason, "")
	}
	return r.savePending(ctx, m, watchedReason, trouble)
}

// KeepPending is for a Machine that has gone with no proof of its instance's end, and no sign against it.
func (r *Recorder) KeepPending(ctx context.Context, m *facts.Machine) error {
	if err := r.savePending(ctx, m, watchedReason, ""); err != nil {
		return err
	}
	r.Unproven = new(r.ahead[m.Ref])
	return nil
}

func (r *Recorder) savePending(ctx context.Context, m *facts.Machine, reason, doubt string) error {
	ctx = context.WithoutCancel(ctx)
	pending := r.Author.Stamp(ctx, provider.RecordOf(m, r.Cluster), reason)
	pending.State, pending.Doubt, pending.Astray = model.StatePending, doubt, provider.Astray(m, r.Cluster)
	warning, err := r.save(ctx, pending)
	if err != nil {
		return err
	}
	if warning != nil && r.ahead == nil {
		r.Report.Warn("%v", warning)
	}
	if r.ahead == nil {
		r.ahead = map[model.Ref]model.Record{}
	}
	r.ahead[m.Ref] = pending
	return nil
}

// Discharge removes the pending record of an instance that is proven to be terminated. Without the right to delete it, it closes it.
func (r *Recorder) Discharge(ctx context.Context, m *facts.Machine) {
	ctx, cancel := write.Tidying(ctx)
	defer cancel()
	ended := provider.RecordOf(m, r.Cluster)
	if r.Store.ForgetPending(ctx, ended) == nil {
		return
	}
	ended = r.Author.Stamp(ctx, ended, watchedReason)
	ended.State = model.StateTerminated
	if warning, err := r.Store.Save(ctx, ended); warning == nil && err == nil {
		_ = r.Store.Local().Forget(ctx, ended) // a closed record does no harm
	}
}

// TakeBack removes the pending record of a Machine that stays. One that is left lies dormant.
func (r *Recorder) TakeBack(ctx context.Context, m *facts.Machine) {
	_ = r.Store.ForgetPending(ctx, provider.RecordOf(m, r.Cluster))
	delete(r.ahead, m.Ref)
}

// Record stores an instance that is being left behind.
func (r *Recorder) Record(ctx context.Context, m *facts.Machine, reason string) error {
	ctx = context.WithoutCancel(ctx)
	stamped := r.Author.Stamp(ctx, provider.RecordOf(m, r.Cluster), reason)
	warning, err := r.save(ctx, stamped)
	if err != nil {
		return err
	}
	switch {
	case m.HoldsEtcd():
		stamped.Withheld = `it may still be a member of etcd, which "orphans terminate" checks first`
	case m.ControlPlane() && provider.ReusesIDs(stamped.Provider):
		stamped.Withheld = "it is known only by name, and a new master may take that name"
	}
	r.Orphan = &stamped
	if r.announced != instanceOf(stamped) {
		r.announced = instanceOf(stamped)
		r.Report.Done("Recorded instance %s", r.announced)
		if warning != nil {
			r.Report.Warn("%v", warning)
		}
	}
	return nil
}

func (r *Recorder) save(ctx context.Context, stamped model.Record) (warning, err error) {
	warning, err = r.Store.Save(ctx, stamped)
	if err != nil {
		return nil, fmt.Errorf("going no further, since instance %s could not be recorded: %w", instanceOf(stamped), err)
	}
	return warning, nil
}

func instanceOf(r model.Record) string {
	return cmp.Or(r.InstanceID, r.ProviderID, "of "+r.Machine.Name)
}
