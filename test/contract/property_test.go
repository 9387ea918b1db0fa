package contract

import (
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/google/uuid"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

// account is a random one, and the truth about it.
type account struct {
	*world
	random *rand.Rand
	// leaks may go. Nothing in needed may.
	leaks, needed []cloudsim.VM
	// recorded holds the instance of each record that was made of a Machine, by its name.
	recorded map[string]cloudsim.VM
	// lagging are instances whose Machines were just forced, and that have yet to show.
	lagging []spec
}

func TestOnlyLeaksGoAndNoRecordClosesEarly(t *testing.T) {
	t.Parallel()
	accounts := 100
	if *long {
		accounts = 2000
	}
	for seed := range accounts {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			t.Parallel()
			a := &account{world: newWorld(t, everywhere[seed%len(everywhere)]), random: rand.New(rand.NewPCG(uint64(seed), 0)), recorded: map[string]cloudsim.VM{}}
			a.fill()
			a.Suffer(a.trouble())
			a.cleanUp()
			a.appear()
			a.checkRecords()
			a.Suffer(cloudsim.Trouble{})
			a.cleanUp()
			for name, vm := range a.recorded {
				a.expect(!a.Runs(vm) || a.mayBeRefused(name), "%s was recorded, and is still there:\n%s", name, a.dryRun(name).text)
			}
		})
	}
}

// mayBeRefused is true of a record without an ID on Cluster API, where a namesake can make its name ambiguous.
func (a *account) mayBeRefused(name string) bool {
	return a.clusterAPI && a.dryRun(name).has("another cluster called")
}

func (a *account) fill() {
	a.needed = append(a.needed, a.master)
	if !a.clusterAPI {
		a.addSet("beside", cloudsim.Beside)
	}
	kinds := []func(){
		a.worker, a.provisioning, a.recordedLeak, a.leakWithoutID, a.strippedLeak, a.silentLeak, a.goneInstance, a.laggingLeak,
		a.handMadeHost, a.otherCluster, a.namesake, a.reusedName, a.forcedMember,
	}
	for range 3 + a.random.IntN(8) {
		kinds[a.random.IntN(len(kinds))]()
	}
}

func (a *account) chance(n int) bool { return a.random.IntN(n) == 0 }

// place keeps to the one resource group that Cluster API has, and to the folder of the first master.
func (a *account) place() cloudsim.Place {
	if a.chance(2) || a.clusterAPI && a.platform == azure || a.platform == vSphere {
		return cloudsim.Home
	}
	return cloudsim.Beside
}

func (a *account) need(vms ...cloudsim.VM) { a.needed = append(a.needed, vms...) }

func (a *account) leak(vm cloudsim.VM, recorded bool) {
	a.leaks = append(a.leaks, vm)
	if recorded {
		a.recorded[vm.Name] = vm
	}
}

func (a *account) worker()       { a.need(a.join(spec{Place: a.place()})) }
func (a *account) recordedLeak() { a.leak(a.orphan(spec{Place: a.place()}), true) }
func (a *account) silentLeak()   { a.leak(a.made(spec{Place: a.place()}), false) }

// provisioning may have an instance whose name cannot be foreseen.
func (a *account) provisioning() {
	vm := a.made(spec{Place: a.place(), Created: time.Now()})
	name := vm.Name
	if a.chance(2) {
		name = a.setName()
	}
	a.addMachine(machine{name: name, place: vm.Place, created: time.Now()})
	a.need(vm)
}

func (a *account) leakWithoutID() {
	vm := a.made(spec{Place: a.place()})
	a.addMachine(machine{name: vm.Name, place: vm.Place, uid: vm.UID})
	a.force(vm.Name, hoursAgo)
	a.leak(vm, true)
}

func (a *account) strippedLeak() {
	vm := a.join(spec{Place: a.place()})
	a.strip(vm.Name)
	a.leak(vm, false)
}

func (a *account) goneInstance() {
	a.recordedLeak()
	a.End(a.leaks[len(a.leaks)-1])
}

func (a *account) laggingLeak() {
	late := spec{Name: a.setName(), Place: a.place(), UID: uuid.NewString()}
	a.addMachine(machine{name: late.Name, place: late.Place, uid: late.UID})
	a.force(late.Name, time.Now().Add(-time.Duration(a.random.IntN(600))*time.Second))
	a.lagging = append(a.lagging, late)
}

func (a *account) appear() {
	for _, late := range a.lagging {
		late.Created = time.Now().Add(-time.Hour) // as old as its request, and older than any Machine that is provisioning
		a.leak(a.made(late), true)
	}
}

func (a *account) handMadeHost() {
	a.named++
	role := []string{"lb", "worker", "master", "bastion"}[a.random.IntN(4)]
	vm := a.marked(spec{Name: fmt.Sprintf("%s-%s-%d", a.cluster, role, a.named), ControlPlane: role == "master", Place: a.place()})
	if a.chance(2) {
		a.addNode(vm, []string{"True", "Unknown"}[a.random.IntN(2)], "")
	}
	a.tempt(vm)
}

// tempt may give an instance the record that an earlier release's scan would have made.
func (a *account) tempt(vm cloudsim.VM) {
	if a.need(vm); a.chance(2) {
		a.scannedEarlier(vm)
	}
}

func (a *account) otherCluster() { a.tempt(a.made(spec{Cluster: "shop-q4m9d"})) }

// namesake is a whole cluster with the same mark. Only Cluster API's can be in the same place.
func (a *account) namesake() {
	var where []spec
	if a.platform != vSphere {
		where = append(where, spec{Abroad: true})
	}
	if a.platform != vSphere && a.platform != openStack {
		where = append(where, spec{Place: cloudsim.Far})
	}
	if a.clusterAPI && a.platform != openStack {
		where = append(where, spec{}, spec{Namespace: "team-b"})
	}
	if len(where) == 0 {
		return
	}
	member := where[a.random.IntN(len(where))]
	a.tempt(a.made(member))
	member.ControlPlane = true
	a.tempt(a.made(member))
}

func (a *account) reusedName() {
	old := a.orphan(spec{})
	a.End(old)
	successor := spec{Name: old.Name, Created: time.Now()}
	if a.chance(2) {
		a.need(a.join(successor))
		return
	}
	a.addMachine(machine{name: old.Name, created: time.Now()})
	a.need(a.made(successor))
}

func (a *account) forcedMember() {
	if a.api.has("Node", a.cluster+"-master-x") {
		return
	}
	member := a.join(spec{Name: a.cluster + "-master-x", ControlPlane: true, Address: "10.0.0.2"})
	a.strip(member.Name)
	a.addNode(member, "Unknown", member.Name)
	if a.need(member); a.clusterAPI {
		a.etcdIsHealthy("False")
		return
	}
	a.voters(a.master.Address, member.Address)
}

// trouble is seldom forgetful, since the plugin then waits and tries again.
func (a *account) trouble() cloudsim.Trouble {
	return cloudsim.Trouble{Abroad: a.chance(5), Outage: cloudsim.Outage(max(a.random.IntN(7)-3, 0)), Forgetful: a.chance(40)}
}

// cleanUp is an admin who asks for everything to go.
func (a *account) cleanUp() {
	for _, command := range []func() result{a.list, a.scan, func() result { return a.verify() }} {
		shown := command()
		for _, offered := range slices.Concat(shown.Items, shown.Unexplained) {
			hits := func(vm cloudsim.VM) bool {
				return provider.Same(provider.InstanceOf(offered.Record), provider.InstanceAt(vm.ProviderID))
			}
			a.expect(offered.Advice.Delete == "" || !slices.ContainsFunc(a.needed, hits), "%s is needed, and was offered:\n%s", offered.Lookup.Name, shown.text)
		}
	}
	var names []string
	for _, stored := range slices.Concat(a.list().Items, a.list().Unexplained) {
		names = append(names, stored.Lookup.Name)
	}
	if len(names) > 0 {
		a.act(ops.OrphanOptions{Names: names})
	}
	a.stillRun(a.needed...)
	a.checkRecords()
}

func (a *account) checkRecords() {
	for _, stored := range a.list().Items {
		i := slices.IndexFunc(a.leaks, func(vm cloudsim.VM) bool { return vm.Name == stored.Lookup.Name })
		gone := stored.State.Closed() || stored.State == "leftovers"
		a.expect(i < 0 || !gone || !a.Runs(a.leaks[i]), "the record of %s is %s while its instance exists", stored.Lookup.Name, stored.State)
	}
}
