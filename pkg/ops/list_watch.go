package ops

import (
	"context"
	"errors"
	"reflect"
	"slices"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/run/observe"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// lookForClustersEvery is how soon a watch notices a workload cluster that is new.
const lookForClustersEvery = 2 * time.Minute

// WatchList calls show with the selected Machines, and then with each that changes, until ctx ends or show fails.
// One that has been shown goes on being shown, whether or not it still matches, and last in phase Deleted.
func (o *Operator) WatchList(ctx context.Context, selection Selection, show func([]model.Listed) error) error {
	if o.Cluster != nil && o.Cluster.REST() == nil {
		return errors.New("files do not change, so there is nothing to watch")
	}
	first, err := o.List(ctx, ListOptions{Selection: selection})
	if err != nil {
		return err
	}
	if !o.Cluster.HasMachineAPI() {
		return errors.New("the cluster has no Machines to watch")
	}
	w := &listWatch{operator: o, selection: selection, show: show, shown: map[model.Ref]model.Listed{}}
	for err = w.tell(first); err == nil; {
		err = w.round(ctx)
	}
	return err
}

type listWatch struct {
	operator  *Operator
	selection Selection
	show      func([]model.Listed) error
	shown     map[model.Ref]model.Listed
}

// round watches the sites that there are now, for a while.
func (w *listWatch) round(ctx context.Context) error {
	var inv *inventory
	report := w.operator.report()
	err := kube.Persist(ctx, report, func() (err error) {
		inv, err = w.operator.inventory(ctx)
		return err
	})
	if err != nil {
		return err
	}
	var readings []observe.Reading
	var watches []*observe.Watch
	for _, site := range inv.fleet.Sites {
		if site.OutOfScope {
			continue
		}
		reader := observe.Reader{Site: site, Report: report}
		reading, err := reader.Overview(ctx)
		if err != nil {
			return err
		}
		watch := reader.Watch(ctx, reading.View)
		defer watch.Stop()
		readings, watches = append(readings, reading), append(watches, watch)
	}
	round, cancel := context.WithTimeout(ctx, lookForClustersEvery)
	defer cancel()
	for err == nil {
		if err = w.tell(w.changes(readings, len(inv.fleet.Problems) == 0)); err == nil {
			err = observe.NextOfAny(round, watches)
		}
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return ctx.Err()
	}
	return err
}

// changes calls a Machine deleted only if the readings are of the whole fleet.
func (w *listWatch) changes(readings []observe.Reading, whole bool) []model.Listed {
	var changed []model.Listed
	present := map[model.Ref]bool{}
	for _, reading := range readings {
		s := reading.View.Snapshot()
		for _, m := range s.Machines {
			present[m.Ref] = true
			before, known := w.shown[m.Ref]
			row := listed(s, m)
			before.Age = row.Age
			isNew := !known && len(w.selection.Names) == 0 && !(located{Machine: m}).isMirror() && w.selection.matches(s, m)
			if isNew || known && !reflect.DeepEqual(before, row) {
				changed = append(changed, row)
			}
		}
	}
	for ref, row := range w.shown {
		if whole && !present[ref] {
			row.Phase, row.NodeStatus = phaseDeleted, ""
			changed = append(changed, row)
		}
	}
	slices.SortFunc(changed, inListOrder)
	return changed
}

const phaseDeleted = "Deleted"

func (w *listWatch) tell(rows []model.Listed) error {
	if len(rows) == 0 {
		return nil
	}
	for _, row := range rows {
		if w.shown[row.Machine] = row; row.Phase == phaseDeleted || row.Machine.Name == "" {
			delete(w.shown, row.Machine)
		}
	}
	return w.show(rows)
}
