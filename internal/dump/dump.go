// Package dump reads must-gathers, archives and manifests in place, and answers queries as a cluster would.
package dump

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
)

// Dump holds the objects that were read.
type Dump struct {
	// Problems names each file that could not be read, and why.
	Problems []string

	catalog       Catalog
	limits        Limits
	resourceNames map[string]bool
	objects       map[schema.GroupKind]map[string]metav1.Object
	// seen holds the namespaces in which each kind was collected, even if none existed.
	seen    map[schema.GroupKind]map[string]bool
	damaged map[string]string // file, by kind
	logs    map[string]*ctrllog.Tail
	// definitions names the CustomResourceDefinitions that were collected.
	definitions map[string]bool
	// cluster is the one that the input is from, as far as it says. mixed is set once it has named a second.
	cluster string
	mixed   error
	// manifests holds the kinds of which some object has never been in a cluster.
	manifests map[string]bool
	// inspected is true of the layout of must-gather, which collects only some namespaces.
	inspected, cutShort bool
	// loose holds, by kind, the namespaces that have objects outside that layout.
	loose        map[string]map[string]bool
	supplemented bool
	// original is the newest time outside a Supplement.
	captured, newest, original time.Time
	templates                  podTemplates

	folders                          map[string]bool
	files                            int
	bytes, storedBytes, memoryBefore int64
}

// Read reads every path; "-" is stdin.
func Read(paths []string, stdin io.Reader, catalog Catalog, limits Limits) (*Dump, error) {
	d := &Dump{
		catalog: catalog, limits: limits, resourceNames: map[string]bool{}, damaged: map[string]string{}, logs: map[string]*ctrllog.Tail{},
		objects: map[schema.GroupKind]map[string]metav1.Object{}, seen: map[schema.GroupKind]map[string]bool{},
		definitions: map[string]bool{}, manifests: map[string]bool{}, loose: map[string]map[string]bool{},
		templates: podTemplates{}, folders: map[string]bool{}, memoryBefore: liveMemory(),
	}
	for _, r := range catalog.Resources {
		d.resourceNames[r.Name] = true
	}
	for _, path := range paths {
		var err error
		if path == "-" {
			err = d.readEntry(entry{name: "standard input", named: true}, func() (io.ReadCloser, error) { return io.NopCloser(stdin), nil })
		} else {
			err = d.readPath(filepath.Clean(path), 0)
		}
		if err != nil {
			return nil, err
		}
	}
	return d, d.mixed
}

func (d *Dump) problem(name string, err error) {
	if pathError := (*fs.PathError)(nil); errors.As(err, &pathError) {
		err = pathError.Err
	}
	d.Problems = append(d.Problems, fmt.Sprintf("%s: %s", name, strings.Join(strings.Fields(err.Error()), " ")))
	if m := inspectPath.FindStringSubmatch(name); m != nil {
		for _, r := range d.catalog.Resources {
			if r.Name == m[3] {
				d.damaged[r.Kind] = name
			}
		}
	}
}

func groupKind(r kube.Resource) schema.GroupKind {
	return schema.GroupKind{Group: r.Group, Kind: r.Kind}
}

func (d *Dump) note(inspected bool, r kube.Resource, namespace string) {
	if inspected {
		d.inspected = true
	} else if d.loose[r.Kind] == nil {
		d.loose[r.Kind] = map[string]bool{namespace: true}
	} else {
		d.loose[r.Kind][namespace] = true
	}
	if d.objects[groupKind(r)] == nil {
		d.objects[groupKind(r)] = map[string]metav1.Object{}
	}
	d.see(r, namespace)
}

func (d *Dump) see(r kube.Resource, namespace string) {
	if d.seen[groupKind(r)] == nil {
		d.seen[groupKind(r)] = map[string]bool{}
	}
	d.seen[groupKind(r)][namespace] = true
}

// noteFetched takes the word of a receipt, which the command that writes a Supplement leaves after each list.
func (d *Dump) noteFetched(resource, namespace string) {
	for _, r := range d.catalog.Resources {
		if r.String() == resource {
			d.see(r, namespace)
		}
	}
}

// noteList learns from an empty list's path that there was nothing to collect.
func (d *Dump) noteList(file string, item metav1.TypeMeta) {
	r, ok := d.catalog.resource(item.APIVersion, item.Kind)
	if m := inspectPath.FindStringSubmatch(file); ok && m != nil {
		d.note(true, r, m[1])
	}
}

func (d *Dump) add(f *objectFile, found decoded) {
	r, object := found.resource, found.Object
	if pod, ok := object.(*corev1.Pod); ok {
		d.templates.share(pod)
	}
	d.manifests[r.Kind] = d.manifests[r.Kind] || isManifest(object)
	d.noteCluster(object)
	d.note(f.inspected, r, object.GetNamespace())
	d.store(f.name, r, object)
	d.noteTimes(object, f.supplement)
}

// store keeps the later of two states of one object. Of two objects with one name it keeps the younger, and says so.
func (d *Dump) store(file string, r kube.Resource, object metav1.Object) {
	key := object.GetNamespace() + "/" + object.GetName()
	old := d.objects[groupKind(r)][key]
	newer := old == nil || version(object) >= version(old)
	if old != nil && areNamesakes(old, object) {
		newer = !object.GetCreationTimestamp().Time.Before(old.GetCreationTimestamp().Time)
		const message = "two different objects are %s %s; only the younger or the last is judged"
		d.Problems = append(d.Problems, file+": "+fmt.Sprintf(message, r.Kind, strings.TrimPrefix(key, "/")))
	}
	if newer {
		d.objects[groupKind(r)][key] = object
	}
}

func areNamesakes(one, other metav1.Object) bool {
	if isManifest(one) && isManifest(other) {
		return one.GetGenerateName() == "" && !reflect.DeepEqual(one, other)
	}
	return one.GetUID() != "" && other.GetUID() != "" && one.GetUID() != other.GetUID()
}

// Kinds returns those of which some object was read.
func (d *Dump) Kinds() []schema.GroupKind {
	return slices.SortedFunc(maps.Keys(d.objects), func(a, b schema.GroupKind) int { return cmp.Compare(a.String(), b.String()) })
}

func isManifest(object metav1.Object) bool {
	return object.GetUID() == "" && object.GetCreationTimestamp().Time.IsZero() && object.GetDeletionTimestamp() == nil
}

func (d *Dump) noteCluster(object metav1.Object) {
	if d.catalog.ClusterOf == nil {
		return
	}
	cluster := d.catalog.ClusterOf(object)
	d.cluster = cmp.Or(d.cluster, cluster)
	if cluster != "" && cluster != d.cluster {
		d.mixed = MixedError(d.cluster, cluster)
	}
}

// MixedError refuses an input that holds two clusters.
func MixedError(one, other string) error {
	return fmt.Errorf("the input holds two clusters, %s and %s; give one at a time", one, other)
}

func version(object metav1.Object) uint64 {
	n, _ := strconv.ParseUint(object.GetResourceVersion(), 10, 64)
	return n
}

func (d *Dump) log(namespace string) *ctrllog.Tail {
	if d.logs[namespace] == nil {
		d.logs[namespace] = &ctrllog.Tail{}
	}
	return d.logs[namespace]
}

// Log returns the log of the controller in a namespace, or nil.
func (d *Dump) Log(namespace string) *ctrllog.Tail { return d.logs[namespace] }

// Has is true if any object of an API group was read.
func (d *Dump) Has(group string) bool {
	for kind, objects := range d.objects {
		if kind.Group == group && len(objects) > 0 {
			return true
		}
	}
	return false
}
