package cluster_test

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

const (
	captured = "2026-01-10T12:00:00Z"
	longAgo  = "2026-01-01T00:00:00Z"
	mapi     = "machine.openshift.io"
	home     = "openshift-machine-api"
)

// object is one of an input's. Its fields are the insides of YAML flow mappings.
type object struct {
	// created is long ago unless it is set.
	created, data                     string
	apiVersion, kind, namespace, name string
	labels, annotations, metadata     string
	spec, status                      string
}

// input is a capture, which a test then changes.
type input []*object

// also joins the fields of a mapping.
func also(fields *string, more string) { *fields = strings.TrimPrefix(*fields+", "+more, ", ") }

func (o *object) String() string {
	return fmt.Sprintf("{apiVersion: %s, kind: %s, spec: {%s}, status: {%s}, data: {%[11]s},\n"+
		" metadata: {name: %[5]q, namespace: %[6]q, uid: %[5]q, labels: {%[7]s}, annotations: {%[8]s}, creationTimestamp: %[9]q, %[10]s}}\n",
		o.apiVersion, o.kind, o.spec, o.status, o.name, o.namespace, o.labels, o.annotations, cmp.Or(o.created, longAgo), o.metadata, o.data)
}

func (o *object) ownedBy(owner *object) *object {
	also(&o.metadata, fmt.Sprintf("ownerReferences: [{apiVersion: %s, kind: %s, name: %s, uid: %[3]s, controller: true}]", owner.apiVersion,
		owner.kind, owner.name))
	return o
}

func (in *input) add(o object) *object {
	*in = append(*in, &o)
	return &o
}

func (in input) find(kind, name string) *object {
	return in[slices.IndexFunc(in, func(o *object) bool { return o.kind == kind && o.name == name })]
}

// drop removes the objects of a kind that have these names, or without any all of them.
func (in *input) drop(kind string, names ...string) {
	*in = slices.DeleteFunc(*in, func(o *object) bool { return o.kind == kind && (len(names) == 0 || slices.Contains(names, o.name)) })
}

func (in input) String() string {
	var documents []string
	for _, o := range in {
		documents = append(documents, o.String())
	}
	return strings.Join(documents, "---\n")
}

func ready(status string) string {
	return fmt.Sprintf(`allocatable: {cpu: "4", pods: "110"}, conditions: [{type: Ready, status: %q, `+
		`lastTransitionTime: %q, lastHeartbeatTime: %q}]`, status, longAgo, captured)
}

func (in *input) node(name, role string) *object {
	return in.add(object{
		apiVersion: "v1", kind: "Node", name: name, labels: fmt.Sprintf(`kubernetes.io/hostname: %s, node-role.kubernetes.io/%s: ""`, name, role),
		spec: "providerID: aws:///us-east-2a/i-" + name, status: ready("True"),
	})
}

func (in input) unplug(node string) { in.find("Node", node).status = ready("Unknown") }

// app is a ReplicaSet with one ready pod, named like it.
func (in *input) app(namespace, name, node string) *object {
	set := in.add(object{apiVersion: "apps/v1", kind: "ReplicaSet", namespace: namespace, name: name, status: "readyReplicas: 1"})
	return in.add(object{
		apiVersion: "v1", kind: "Pod", namespace: namespace, name: name, labels: "app: " + name,
		spec: "containers: [{name: manager}], nodeName: " + node, status: `phase: Running, conditions: [{type: Ready, status: "True"}]`,
	}).ownedBy(set)
}

func (in *input) machine(name, role string) *object {
	in.node(name, role)
	m := in.add(object{
		apiVersion: mapi + "/v1beta1", kind: "Machine", namespace: home, name: name,
		labels:   fmt.Sprintf("%s/cluster-api-cluster: shop, %[1]s/cluster-api-machine-role: %s", mapi, role),
		metadata: "finalizers: [machine.machine.openshift.io]",
		spec:     "providerSpec: {value: {kind: AWSMachineProviderConfig, instanceType: m6i.large}}, providerID: aws:///us-east-2a/i-" + name,
		status:   "phase: Running, nodeRef: {name: " + name + "}",
	})
	if role != "worker" {
		also(&m.spec, "lifecycleHooks: {preDrain: [{name: EtcdQuorumOperator, owner: clusteroperator/etcd}]}")
	}
	return m
}

func (in input) etcdSays(size int, message string) {
	etcd := in.find("Etcd", "cluster")
	etcd.spec = fmt.Sprintf("observedConfig: {controlPlane: {replicas: %d}}", size)
	etcd.status = fmt.Sprintf(`conditions: [{type: EtcdMembersAvailable, status: "True", message: %q}]`, message)
}

// openShift is a healthy cluster of masters m0 and up, and workers w0 and w1 in a set.
func openShift(masters int) *input {
	in := &input{}
	in.add(object{apiVersion: "config.openshift.io/v1", kind: "Infrastructure", name: "cluster", status: "infrastructureName: shop"})
	in.add(object{apiVersion: "config.openshift.io/v1", kind: "ClusterVersion", name: "version", status: "desired: {version: 4.20.2}"})
	in.add(object{apiVersion: "operator.openshift.io/v1", kind: "Etcd", name: "cluster"})
	in.etcdSays(masters, fmt.Sprint(masters, " members are available"))
	for i := range masters {
		in.machine(fmt.Sprint("m", i), "master")
	}
	set := in.add(object{apiVersion: mapi + "/v1beta1", kind: "MachineSet", namespace: home, name: "workers",
		spec: "replicas: 2, selector: {matchLabels: {" + mapi + "/cluster-api-machine-role: worker}}"})
	in.machine("w0", "worker").ownedBy(set)
	in.machine("w1", "worker").ownedBy(set)
	in.app(home, "controller", "m0").labels = "api: clusterapi, k8s-app: controller"
	in.app("openshift-dns-operator", "dns-operator", "m0")
	return in
}

// gather lays an input out as a must-gather does, and returns the folder.
func (in input) gather(t *testing.T) string {
	folder := t.TempDir()
	for _, o := range in {
		where, group := "cluster-scoped-resources", cmp.Or(schema.FromAPIVersionAndKind(o.apiVersion, "").Group, "core")
		if o.namespace != "" {
			where = "namespaces/" + o.namespace
		}
		write(t, filepath.Join(folder, where, group, strings.ToLower(o.kind)+"s", o.name+".yaml"), o.String())
	}
	write(t, filepath.Join(folder, "timestamp"), captured)
	return folder
}

func write(t *testing.T, path, text string) {
	if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(text), 0o644)); err != nil {
		t.Fatal(err)
	}
}

// diagnosis is doctor's findings, a line each.
type diagnosis struct {
	t     *testing.T
	lines []string
}

func (in input) doctor(t *testing.T, names ...string) diagnosis {
	return diagnose(t, "-", in.String(), names...)
}

func (in input) snapshot(t *testing.T) *cluster.Snapshot {
	client := must(cluster.Load([]string{"-"}, strings.NewReader(in.String()), cluster.Config{}))
	return must(must(client.Fleet(t.Context())).Sites[0].Read(t.Context(), model.Intent{})).Snapshot()
}

func diagnose(t *testing.T, path, stdin string, names ...string) diagnosis {
	d := diagnosis{t: t}
	unmatched := slices.Clone(names)
	client := must(cluster.Load([]string{path}, strings.NewReader(stdin), cluster.Config{}))
	for _, site := range must(client.Fleet(t.Context())).Sites {
		intent := model.Intent{Diagnose: true}
		for _, m := range site.Machines() {
			if slices.Contains(names, m.Name) {
				intent.Targets = append(intent.Targets, m.Ref)
				unmatched = slices.DeleteFunc(unmatched, func(name string) bool { return name == m.Name })
			}
		}
		for _, f := range preflight.Run(must(site.Read(t.Context(), intent)).Snapshot(), intent) {
			d.lines = append(d.lines, fmt.Sprintf("%s %s %s: %s %v", f.Check, f.Severity, f.Object.Name, f.Message, f.Remedy.Options))
		}
	}
	if len(unmatched) > 0 {
		t.Fatalf("the input has no Machine %v", unmatched)
	}
	return d
}

// has takes patterns for "CHECK SEVERITY OBJECT: MESSAGE OPTIONS".
func (d diagnosis) has(patterns ...string) diagnosis {
	d.t.Helper()
	return d.match(true, patterns)
}

func (d diagnosis) lacks(patterns ...string) diagnosis {
	d.t.Helper()
	return d.match(false, patterns)
}

func (d diagnosis) match(want bool, patterns []string) diagnosis {
	d.t.Helper()
	for _, pattern := range patterns {
		if slices.ContainsFunc(d.lines, regexp.MustCompile(pattern).MatchString) != want {
			d.t.Errorf("want a match of %q to be %v among:\n%s", pattern, want, strings.Join(d.lines, "\n"))
		}
	}
	return d
}

// alarm matches any finding that fails doctor.
const alarm = `^\S+ (warning|error) `
