package cloudsim

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"sync"
	"time"
)

// account is the state behind every stand-in but vCenter's. A request holds its lock.
type account struct {
	mux *http.ServeMux

	mu        sync.Mutex
	instances []*instance
	parts     []*Part
	trouble   Trouble
	made      int
}

type instance struct {
	VM
	ended, protected bool
	// restorable is true of one that is deleted, and kept for a time.
	restorable bool
}

// Part is a disk, NIC, address, port, trunk or volume.
type Part struct {
	// Kind is the plural in the cloud's own paths.
	Kind, Name, Description string
	Tags                    []string
	// VM is what it is attached to. On is the name of the part that it is attached to, which is of another kind.
	VM VM
	On string
}

func (a *account) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.mux.ServeHTTP(rw, r)
}

func (a *account) locking(do func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	do()
}

// start takes a function that names the instance, given its serial number.
func (a *account) start(spec Spec, identify func(vm *VM, serial int)) VM {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.made++
	spec.Created = cmp.Or(spec.Created, time.Now())
	vm := VM{Spec: spec, handle: strconv.Itoa(a.made)}
	identify(&vm, a.made)
	a.instances = append(a.instances, &instance{VM: vm})
	return vm
}

func (a *account) find(wanted func(*instance) bool) *instance {
	if i := slices.IndexFunc(a.instances, wanted); i >= 0 {
		return a.instances[i]
	}
	return nil
}

func (a *account) of(vm VM) *instance {
	return a.find(func(i *instance) bool { return i.handle == vm.handle })
}

// where returns those of the user's account that are wanted.
func (a *account) where(wanted func(*instance) bool) []*instance {
	return slices.DeleteFunc(slices.Clone(a.instances), func(i *instance) bool { return i.Abroad != a.trouble.Abroad || !wanted(i) })
}

func (a *account) isDown(i *instance) bool { return i.Place == Beside && a.trouble.Outage != NoOutage }

// Runs implements Cloud.
func (a *account) Runs(vm VM) (runs bool) {
	a.locking(func() { runs = !a.of(vm).ended })
	return runs
}

// End implements Cloud.
func (a *account) End(vm VM) { a.locking(func() { a.of(vm).ended = true }) }

// Protect implements Cloud.
func (a *account) Protect(vm VM) { a.locking(func() { a.of(vm).protected = true }) }

// Suffer implements Cloud.
func (a *account) Suffer(trouble Trouble) { a.locking(func() { a.trouble = trouble }) }

// Reset implements Cloud.
func (a *account) Reset() {
	a.locking(func() { a.instances, a.parts, a.trouble = nil, nil, Trouble{} })
}

// Add makes parts.
func (a *account) Add(parts ...Part) {
	for _, part := range parts {
		a.locking(func() { a.parts = append(a.parts, &part) })
	}
}

// Parts returns the names of those that are left.
func (a *account) Parts() (names []string) {
	a.locking(func() {
		for _, part := range a.parts {
			names = append(names, part.Name)
		}
	})
	return names
}

func (a *account) partsOf(kind string) []*Part {
	return slices.DeleteFunc(slices.Clone(a.parts), func(part *Part) bool { return part.Kind != kind })
}

func (a *account) part(kind, name string) *Part {
	if i := slices.IndexFunc(a.parts, func(part *Part) bool { return part.Kind == kind && part.Name == name }); i >= 0 {
		return a.parts[i]
	}
	return nil
}

func (a *account) remove(part *Part) {
	a.parts = slices.DeleteFunc(a.parts, func(other *Part) bool { return other == part })
}

// pageOf returns the items from a token on, and the next page's token, which is empty on the last.
func pageOf[T any](all []T, token string) ([]T, string) {
	from, _ := strconv.Atoi(token)
	from = min(from, len(all))
	if from+pageSize >= len(all) {
		return all[from:], ""
	}
	return all[from : from+pageSize], strconv.Itoa(from + pageSize)
}

func roleOf(spec Spec) string {
	if spec.ControlPlane {
		return "control-plane"
	}
	return "node"
}
