package cluster

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const concurrentReads = 16

// feed is the answer to one query, which a watch can keep current.
type feed struct {
	source   source
	evidence model.Evidence
	query    kube.Query
	pods     *model.PodQuery
	// essential feeds are watched from the start; the rest only once a wait needs explaining.
	essential bool
	watched   bool
	// excused is true of a feed that the first release's roles may not read.
	excused bool
	// ofWorkload is true of a feed from the cluster of the Nodes; elsewhere, if that is not the one that holds the Machines.
	ofWorkload, elsewhere bool

	mu      sync.Mutex
	items   map[string]metav1.Object
	version string
	err     error
	// departed holds the last state of each provider's object that a watch has seen go.
	departed []*providerObject
}

// excuse may be called on nil.
func (f *feed) excuse() *feed {
	if f != nil {
		f.excused = true
	}
	return f
}

func (f *feed) same(other *feed) bool {
	a, b := f.query, other.query
	return f.evidence == other.evidence && a.Group == b.Group && a.Kind == b.Kind &&
		a.Namespace == b.Namespace && a.Labels == b.Labels && a.Fields == b.Fields
}

func fetch(ctx context.Context, feeds []*feed) {
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	for _, f := range feeds {
		group.Go(func() error { f.load(ctx); return nil })
	}
	_ = group.Wait()
}

// load keeps its error in the feed, to become a gap.
func (f *feed) load(ctx context.Context) {
	list, err := f.source.List(ctx, f.query)
	f.set(list, err)
}

func (f *feed) set(list kube.List, err error) {
	var partial *dump.PartialError
	var unreachable unreachableError
	switch {
	case apierrors.IsNotFound(err) && f.mayBeUnserved():
		err = nil
	case errors.As(err, &partial) && f.query.Kind == kube.Leases.Kind: // captures seldom hold any, and the log can stand in
		err = nil
	case !errors.As(err, &partial) && !errors.As(err, &unreachable):
		err = kube.Explain(err, "list", f.query.String(), f.query.Namespace)
	}
	items := make(map[string]metav1.Object, len(list.Items))
	for _, item := range list.Items {
		items[keyOf(item)] = item
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	f.items, f.version, f.err = items, list.ResourceVersion, err
}

// mayBeUnserved is true of a resource that only some clusters have, so that a 404 means none. For any other it means unread.
func (f *feed) mayBeUnserved() bool {
	always := []model.Evidence{model.EvidenceMachines, model.EvidenceSets, model.EvidenceReferences}
	return !f.query.BuiltIn() && !slices.Contains(always, f.evidence)
}

func (f *feed) adopt(other *feed) {
	f.items, f.version, f.err = maps.Clone(other.items), other.version, other.err
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func (f *feed) put(object metav1.Object) { f.items[keyOf(object)] = object }

func (f *feed) apply(object metav1.Object, deleted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version = object.GetResourceVersion()
	if !deleted {
		f.put(object)
		return
	}
	delete(f.items, keyOf(object))
	if last, ofProvider := object.(*providerObject); ofProvider {
		f.departed = append(f.departed, last)
	}
}

func (f *feed) lastStateOf(uid string) *providerObject {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, last := range f.departed {
		if string(last.UID) == uid {
			return last
		}
	}
	return nil
}

func (f *feed) sorted() []metav1.Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	objects := make([]metav1.Object, 0, len(f.items))
	for _, key := range slices.Sorted(maps.Keys(f.items)) {
		objects = append(objects, f.items[key])
	}
	return objects
}

func (f *feed) state() (version string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version, f.err
}

// objects returns what a view has read of one type, as one kind of evidence.
func objects[T metav1.Object](v *View, evidence model.Evidence) []T {
	var all []T
	for _, f := range v.feeds {
		if f.evidence != evidence {
			continue
		}
		for _, object := range f.sorted() {
			if typed, ok := object.(T); ok {
				all = append(all, typed)
			}
		}
	}
	return all
}
