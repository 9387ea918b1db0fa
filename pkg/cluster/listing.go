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
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

const concurrentReads = 16

// listing is the answer to one query, which a watch can keep current.
type listing struct {
	kind
	source  source
	query   kube.Query
	pods    *facts.PodQuery
	watched bool
	// elsewhere is true of a listing from another cluster than the one that holds the Machines.
	elsewhere bool

	mu    sync.Mutex
	items map[string]metav1.Object
	// ordered is nil until the items are asked for, and after each change.
	ordered []metav1.Object
	version string
	err     error
	// departed holds the last state of each provider's object that a watch has seen go.
	departed []*providerObject
}

func (f *listing) same(other *listing) bool {
	a, b := f.query, other.query
	return f.evidence == other.evidence && a.Group == b.Group && a.Kind == b.Kind &&
		a.Namespace == b.Namespace && a.Labels == b.Labels && a.Fields == b.Fields
}

func fetch(ctx context.Context, listings []*listing) {
	var group errgroup.Group
	group.SetLimit(concurrentReads)
	for _, f := range listings {
		group.Go(func() error { f.load(ctx); return nil })
	}
	_ = group.Wait()
}

// load keeps its error in the listing, to become a gap.
func (f *listing) load(ctx context.Context) {
	list, err := f.source.List(ctx, f.query)
	f.set(list, err)
}

func (f *listing) set(list kube.List, err error) {
	var partial *dump.PartialError
	var unreachable unreachableError
	switch {
	case apierrors.IsNotFound(err) && f.optional && !f.query.BuiltIn():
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
	f.items, f.ordered, f.version, f.err = items, nil, list.ResourceVersion, err
}

func (f *listing) adopt(other *listing) {
	f.items, f.ordered, f.version, f.err = maps.Clone(other.items), nil, other.version, other.err
}

func keyOf(object metav1.Object) string { return object.GetNamespace() + "/" + object.GetName() }

func (f *listing) put(object metav1.Object) { f.items[keyOf(object)], f.ordered = object, nil }

func (f *listing) apply(object metav1.Object, deleted bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.version = object.GetResourceVersion()
	if !deleted {
		f.put(object)
		return
	}
	delete(f.items, keyOf(object))
	f.ordered = nil
	if last, ofProvider := object.(*providerObject); ofProvider {
		f.departed = append(f.departed, last)
	}
}

func (f *listing) lastStateOf(uid string) *providerObject {
	f.mu.Lock()
	defer f.mu.Unlock()
	for _, last := range f.departed {
		if string(last.UID) == uid {
			return last
		}
	}
	return nil
}

// sorted is shared between callers, who must not change it.
func (f *listing) sorted() []metav1.Object {
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.ordered != nil {
		return f.ordered
	}
	keys := slices.AppendSeq(make([]string, 0, len(f.items)), maps.Keys(f.items))
	slices.Sort(keys)
	f.ordered = make([]metav1.Object, len(keys))
	for i, key := range keys {
		f.ordered[i] = f.items[key]
	}
	return f.ordered
}

func (f *listing) state() (version string, err error) {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.version, f.err
}

// objects returns what a view has read of one type, as one kind of evidence.
func objects[T metav1.Object](v *View, evidence facts.Evidence) []T {
	var all []T
	for _, f := range v.listings {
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
