package contract

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/uuid"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

var (
	longAgo  = time.Now().Add(-48 * time.Hour)
	hoursAgo = time.Now().Add(-3 * time.Hour)
)

// world is a cluster on a cloud, with one Machine, which is a master.
type world struct {
	target
	t                       *testing.T
	cluster, namespace, set string
	api                     *apiServer
	config                  *rest.Config
	endpoint                *url.URL
	records                 *orphan.Store
	master                  cloudsim.VM
	named                   int
	paused                  bool
}

func newWorld(t *testing.T, on target) *world {
	on.Lock()
	t.Cleanup(on.Unlock)
	on.Reset()
	w := &world{target: on, t: t, cluster: "shop-k7x2p", namespace: "openshift-machine-api", api: &apiServer{kinds: map[string][]string{}}}
	if on.clusterAPI {
		w.cluster, w.namespace = "prod", "default"
	}
	server := httptest.NewServer(w.api)
	t.Cleanup(server.Close)
	w.set, w.config, w.records = w.cluster+"-worker", &rest.Config{Host: server.URL}, must(orphan.NewStore(t.TempDir(), nil))
	w.endpoint = must(url.Parse(server.URL))
	w.install()
	w.master = w.join(cloudsim.Spec{Name: w.cluster + "-first", ControlPlane: true, Address: "10.0.0.1"})
	return w
}

// setenv lasts as long as the world.
func (w *world) setenv(name, value string) {
	before := os.Getenv(name)
	w.t.Cleanup(func() { setenv(name + "=" + before) })
	setenv(name + "=" + value)
}

// setName is one that the set would give.
func (w *world) setName() string {
	const alphabet = "bcdfghjklmnpqrstvwxz"
	w.named++
	return fmt.Sprintf("%s-x7k%c%c", w.set, alphabet[w.named/len(alphabet)], alphabet[w.named%len(alphabet)])
}

// marked starts an instance with the cluster's mark. Unless the spec says otherwise, it is old, and has a set's name.
func (w *world) marked(spec cloudsim.Spec) cloudsim.VM {
	spec.Cluster, spec.Created = cmp.Or(spec.Cluster, w.cluster), cmp.Or(spec.Created, longAgo)
	if spec.Name == "" {
		spec.Name = w.setName()
	}
	if w.clusterAPI {
		spec.Namespace = cmp.Or(spec.Namespace, w.namespace)
	}
	return w.Start(spec)
}

// made starts an instance as a Machine's provider does.
func (w *world) made(spec cloudsim.Spec) cloudsim.VM {
	spec.ByProvider, spec.UID = w.clusterAPI || w.platform == openStack || w.platform == vSphere, cmp.Or(spec.UID, uuid.NewString())
	vm := w.marked(spec)
	if w.clusterAPI && w.platform == openStack {
		stackCloud.Add(cloudsim.Part{Kind: cloudsim.Ports, Name: vm.Name + "-0", Description: portOf + vm.Cluster, VM: vm})
	}
	return vm
}

const portOf = "Created by cluster-api-provider-openstack cluster "

// join adds a running Machine, with its instance and its Node.
func (w *world) join(spec cloudsim.Spec) cloudsim.VM {
	vm := w.made(spec)
	w.addMachine(machine{name: vm.Name, providerID: vm.ProviderID, node: vm.Name, place: vm.Place, controlPlane: vm.ControlPlane, uid: vm.UID})
	w.addNode(vm, "True", vm.Name)
	if w.clusterAPI && w.platform == vSphere {
		w.addVSphereVM(vm.Name, vm.Name, vm.UID, "127.0.0.1")
	}
	return vm
}

// strip removes a Machine as a stripped finalizer does.
func (w *world) strip(name string) {
	for _, kind := range []string{"Machine", w.traits().kind + "Machine", "VSphereVM"} {
		w.api.remove(kind, w.namespace+"/"+name)
	}
}

// force records a Machine as delete --force did at that time, and removes it.
func (w *world) force(name string, at time.Time) {
	site := must(w.operator().Cluster.WholeFleet(w.t.Context())).Sites
	for _, s := range site {
		snapshot := must(s.Read(w.t.Context(), model.Intent{})).Snapshot()
		if i := slices.IndexFunc(snapshot.Machines, func(m *facts.Machine) bool { return m.Path() == w.namespace+"/"+name }); i >= 0 {
			w.save(provider.RecordOf(snapshot.Machines[i], snapshot.Cluster), "forced", at)
		}
	}
	w.strip(name)
}

// orphan is a recorded leak whose Node is gone.
func (w *world) orphan(spec cloudsim.Spec) cloudsim.VM {
	vm := w.join(spec)
	w.force(vm.Name, hoursAgo)
	w.api.remove("Node", vm.Name)
	return vm
}

func (w *world) save(r model.Record, reason string, at time.Time) {
	r.Reason, r.State, r.RecordedAt, r.UpdatedAt = reason, model.StateRecorded, at.Truncate(time.Second), at
	warning, err := w.records.Save(w.t.Context(), r)
	check(errors.Join(warning, err))
}

// scannedEarlier writes the record that a scan made of any marked instance, when it asked for no evidence.
func (w *world) scannedEarlier(vm cloudsim.VM) {
	instance := provider.InstanceAt(vm.ProviderID)
	instance.Lookup.Name = vm.Name
	owner := model.Ref{APIGroup: "machine.openshift.io", Namespace: w.namespace}
	if w.clusterAPI {
		owner.APIGroup = "cluster.x-k8s.io"
	}
	w.save(provider.RecordOf(&facts.Machine{Ref: owner, Instance: instance}, model.Cluster{InfraID: w.cluster}), "scan", hoursAgo)
}

func (w *world) operator() *ops.Operator {
	operator := &ops.Operator{Records: w.records, Confirm: func(context.Context, model.Plan) error { return nil }}
	if w.config != nil {
		operator.Cluster = must(cluster.Connect(w.t.Context(), cluster.Config{REST: w.config, Workload: w.config, AllNamespaces: true}))
	}
	return operator
}

func (w *world) expect(holds bool, format string, args ...any) {
	w.t.Helper()
	if !holds {
		w.t.Errorf(format, args...)
	}
}

func (w *world) stillRun(vms ...cloudsim.VM) {
	w.t.Helper()
	for _, vm := range vms {
		w.expect(w.Runs(vm), "%s was terminated", vm.Name)
	}
}

// removes expects that terminate ends an instance.
func (w *world) removes(vm cloudsim.VM) result {
	w.t.Helper()
	r := w.terminate(vm.Name).ends(nil)
	w.expect(!w.Runs(vm), "%s still runs", vm.Name)
	return r
}

// spares expects that terminate leaves an instance running.
func (w *world) spares(vm cloudsim.VM, ending error, why ...string) {
	w.t.Helper()
	w.terminate(vm.Name).ends(ending).says(why...)
	w.stillRun(vm)
}

// item is a record as a program reads it.
type item struct {
	model.Record
	Advice struct{ Delete, Leaks string }
}

// result is what a command has printed, for a person and for a program.
type result struct {
	w                  *world
	err                error
	text               string
	Items, Unexplained []item
	Unread             []string
}

type listing func(*ops.Operator, context.Context, ops.OrphanOptions) ([]model.Record, error)

func (w *world) listing(list listing, options ops.OrphanOptions) result {
	r, operator := result{w: w}, w.operator()
	var text, document strings.Builder
	operator.Emit = func(event model.Event) {
		text.WriteString(event.Message + "\n")
		if event.Gap != nil {
			r.Unread = append(r.Unread, event.Gap.Reason)
		}
	}
	records, err := list(operator, w.t.Context(), options)
	print.New(&text, print.Human).OrphanList(records, r.Unread)
	print.New(&document, print.JSON).OrphanList(records, r.Unread)
	check(json.Unmarshal([]byte(document.String()), &r))
	r.err, r.text = err, fmt.Sprintln(text.String(), err)
	return r
}

func (w *world) list() result {
	return w.listing((*ops.Operator).ListOrphans, ops.OrphanOptions{Closed: true})
}
func (w *world) scan() result {
	return w.listing((*ops.Operator).ScanOrphans, ops.OrphanOptions{Record: true})
}

func (w *world) verify(names ...string) result {
	return w.listing((*ops.Operator).VerifyOrphans, ops.OrphanOptions{Names: names})
}

func (w *world) terminate(names ...string) result { return w.act(ops.OrphanOptions{Names: names}) }
func (w *world) dryRun(names ...string) result {
	return w.act(ops.OrphanOptions{Names: names, DryRun: true})
}

func (w *world) act(options ops.OrphanOptions) result {
	report, err := w.operator().TerminateOrphans(w.t.Context(), options)
	var text strings.Builder
	print.New(&text, print.Human).Report(report, true)
	return result{w: w, err: err, text: fmt.Sprintln(text.String(), err)}
}

func (r result) ends(want error) result {
	r.w.t.Helper()
	r.w.expect(errors.Is(r.err, want), "want %v, got:\n%s", want, r.text)
	return r
}

func (r result) has(phrase string) bool {
	return strings.Contains(strings.Join(strings.Fields(r.text), " "), phrase)
}

func (r result) says(phrases ...string) {
	r.w.t.Helper()
	for _, phrase := range phrases {
		r.w.expect(r.has(phrase), "want %q in:\n%s", phrase, r.text)
	}
}

func (r result) never(phrases ...string) result {
	r.w.t.Helper()
	for _, phrase := range phrases {
		r.w.expect(!r.has(phrase), "want no %q in:\n%s", phrase, r.text)
	}
	return r
}

// shows takes each record's name and state in turn, the unexplained ones too.
func (r result) shows(namesAndStates ...string) result {
	r.w.t.Helper()
	var got, want []string
	for _, i := range slices.Concat(r.Items, r.Unexplained) {
		got = append(got, cmp.Or(i.Machine.Name, i.Lookup.Name)+" "+string(i.State))
	}
	for pair := range slices.Chunk(namesAndStates, 2) {
		want = append(want, strings.Join(pair, " "))
	}
	r.w.expect(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(want))), "want %q, got %q:\n%s", want, got, r.text)
	return r
}

// offers expects a delete command for these names, and for no other.
func (r result) offers(names ...string) result {
	r.w.t.Helper()
	var got []string
	for _, i := range slices.Concat(r.Items, r.Unexplained) {
		if i.Advice.Delete != "" {
			got = append(got, i.Lookup.Name)
		}
	}
	r.w.expect(slices.Equal(slices.Sorted(slices.Values(got)), slices.Sorted(slices.Values(names))), "want commands for %q, got them for %q:\n%s", names, got, r.text)
	return r
}

// whole expects a scan that has seen everything; partial, one that tells of a gap.
func (r result) whole() result {
	r.w.t.Helper()
	r.w.expect(r.err == nil && len(r.Unread) == 0, "want a whole scan, got:\n%s", r.text)
	return r
}

func (r result) partial() result {
	r.w.t.Helper()
	r.w.expect(r.err != nil || len(r.Unread) > 0, "want a partial scan, got:\n%s", r.text)
	return r
}
