package e2e

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/intstr"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// krewBin installs the plugin with the real krew, twice to show that this can be repeated.
var krewBin = sync.OnceValue(func() string {
	shell := sandbox.NewShell(session, "")
	for range 2 {
		shell.Run("sh", filepath.Join(sandbox.Root(), "hack", "krew-install.sh"), "v0.1.0", "https://example.invalid").Exits(0)
	}
	return filepath.Join(shell.Home, ".krew", "bin")
})

// newKrewWorld holds no cluster while krew installs.
func newKrewWorld(t *testing.T) world {
	t.Parallel()
	krewBin()
	return populate(t, sandbox.NewOpenShift(t, openShiftPlanes.borrow(t)))
}

// viaKrew returns a way to run "oc machine" that can find only krew's copy of the plugin.
func viaKrew(shell *sandbox.Shell) func(args ...string) sandbox.Result {
	shell.Path = append([]string{krewBin()}, slices.DeleteFunc(slices.Clone(shell.Path), func(dir string) bool {
		_, err := os.Stat(filepath.Join(dir, "kubectl-machine"))
		return err == nil && strings.HasPrefix(dir, sandbox.Root())
	})...)
	return func(args ...string) sandbox.Result {
		shell.T.Helper()
		return shell.Run("oc", append([]string{"machine"}, args...)...)
	}
}

func TestIncident1TwoMastersOneHostingTheController(t *testing.T) {
	w := newKrewWorld(t)
	oc, host, other := viaKrew(w.Shell), w.Masters[2], w.Masters[1]
	w.Run("kubectl", "machine", "version").Exits(0).Says("v0.1.0")

	refused := decode[report](t, oc(asJSON("delete", host, other, "--yes")...).Exits(2))
	refused.has(t, "etcd-quorum", "error", "needs 2 of its 3")
	warning := refused.has(t, "hosts-controller", "warning", "machine-api-controllers-")
	expect(t, warning.Object.Name == host && warning.Related[0].Kind == "Pod", "it must name the host and the pod: %+v", warning)
	equal(t, refused.outcomes(), other+" refused", host+" refused")
	w.untouched(host, other)

	w.SetVersion("4.1.0")
	decode[report](t, oc(asJSON("delete", host, "--dry-run")...).Exits(2)).has(t, "hosts-controller", "error", "refuses to delete its own host")
	forced := oc("delete", host, "--yes", "--force-finalizers", "--ignore", "hosts-controller,control-plane-replacement,force-unsafe").Exits(0)
	instance := standin.InstanceOf(sandbox.Machine(host))
	forced.Says("forced", "aws ec2 describe-instances --region us-east-2 --instance-ids "+instance.ID)
	forced.Says("may still be a member of etcd").Never("terminate-instances")
	expect(t, w.Running(host) && onlyRecord(t, w.Shell).InstanceID == instance.ID, "the running instance must be on record")
}

// This is the recipe in docs/commands.md.
func TestIncident1DisasterRecoveryDrill(t *testing.T) {
	w := newKrewWorld(t)
	oc, host, other := viaKrew(w.Shell), w.Masters[2], w.Masters[1]
	oc("delete", host, other, "--yes", "--skip-drain", "--wait=false", "--ignore", "etcd-quorum,skip-drain-hooks").Exits(0).
		Says("1 of 2: Machine "+other, "1 of 2: Deletion accepted", "2 of 2: Machine "+host, "2 of 2: Deletion accepted")
	w.terminated(host, other)
	gone := w.With("KUBECONFIG=" + kubeconfigFor(t, "http://127.0.0.1:"+sandbox.FreePort()))
	expect(t, len(records(t, gone, "--all-clusters")) == 2, "both instances must be on record without the API")
}

func TestIncident2MachineThatNeverJoined(t *testing.T) {
	w := newKrewWorld(t)
	oc, m := viaKrew(w.Shell), sandbox.NewMachine("stack-worker")
	m.Annotations = map[string]string{
		standin.NeverJoins: "true", standin.DeleteError: "error deleting Openstack instance: Resource not found", "machine.openshift.io/exclude-node-draining": "",
	}
	m.Spec.ProviderSpec.Value = &runtime.RawExtension{Raw: []byte(`{"kind":"OpenstackProviderSpec","cloudName":"shiftstack"}`)}
	w.Launch(m)
	w.AwaitPhase(m.Name, machinev1.PhaseProvisioned)

	w.Start(w.Command("oc", "machine", "delete", m.Name, "--yes")).Await("no-node").Await("Resource not found").Kill()
	oc("delete", m.Name, "--timeout", "3s").Exits(4).Says("the drain is not the problem", "Resource not found", "pending")
	oc("delete", m.Name, "--yes", "--force-finalizers", "--force-after", "0").Exits(0).Says("forced", "openstack --os-cloud shiftstack server list --name '^stack-worker$'")
	r := onlyRecord(t, w.Shell)
	_, tagged := r.Lookup.Tags["openshift-machine-api-"+sandbox.InfraID]
	expect(t, r.Provider == "openstack" && r.Lookup.Name == m.Name && r.Lookup.Scope["cloud"] == "shiftstack" && tagged, "record: %+v", r)
	equal(t, r.Lookup.Addresses, standin.InstanceOf(m).Address)
}

func TestIncident3RetiredRebootStrategyDeletes(t *testing.T) {
	w := newKrewWorld(t)
	w.AddSet("workers", "a", "b", "c")
	check := &machinev1.MachineHealthCheck{ObjectMeta: sandbox.Meta(sandbox.Namespace, "reboot"), Spec: machinev1.MachineHealthCheckSpec{
		Selector: metav1.LabelSelector{MatchLabels: map[string]string{sandbox.SetLabel: "workers"}}, MaxUnhealthy: new(intstr.FromInt32(1)),
		UnhealthyConditions: []machinev1.UnhealthyCondition{{Type: corev1.NodeReady, Status: corev1.ConditionUnknown, Timeout: metav1.Duration{Duration: time.Minute}}},
	}}
	check.Annotations = map[string]string{"healthchecking.openshift.io/strategy": "reboot"}
	w.Unplug(sandbox.NodeOf("a"))
	w.Unplug(sandbox.NodeOf("b"))
	w.Create(check)
	sandbox.Eventually(t, "the controller holds remediation back", func() bool {
		return w.Exists(check) && len(check.Status.Conditions) > 0 && check.Status.Conditions[0].Reason == "TooManyUnhealthy"
	})

	found := decode[report](t, viaKrew(w.Shell)(asJSON("doctor")...).Exits(2))
	strategy := found.has(t, "mhc-strategy", "warning", "deletes unhealthy Machines", "external-baremetal", "bare metal only")
	blocked := found.has(t, "mhc-blocked", "warning", "2 of 3 Machines are unhealthy", "maxUnhealthy is 1")
	w.untouched("a", "b")

	w.Paste(blocked.Remedy.Commands[0])
	sandbox.Eventually(t, "the health check deletes a Machine", func() bool { return !w.Running("a") || !w.Running("b") })
	w.Paste(strategy.Remedy.Commands[0])
	w.Plugin("doctor", "--fail-on", "never").Exits(0).Never("mhc-strategy")
}

func TestIncident4NoLabelsAndNoProviderSpec(t *testing.T) {
	w := newKrewWorld(t)
	oc := viaKrew(w.Shell)
	w.AddWorkers("unlabelled", "forced")
	w.AddSet("workers", "specless")
	w.Patch(sandbox.Machine("unlabelled"), `{"metadata":{"labels":null}}`)
	w.Patch(sandbox.Machine("specless"), `{"spec":{"providerSpec":{"value":null}}}`)
	w.Patch(sandbox.Machine("forced"), `{"spec":{"providerSpec":{"value":null}}}`)

	for name, check := range map[string]string{"unlabelled": "missing-labels", "specless": "missing-provider-spec"} {
		stuck := decode[report](t, oc(asJSON("delete", name, "--yes")...).Exits(4))
		equal(t, stuck.outcomes(), name+" pending")
		w.Paste(stuck.has(t, check, "warning", "never finish").Remedy.Commands[0])
		w.terminated(name)
	}
	expect(t, len(records(t, w.Shell)) == 0, "a repair leaves no orphan")

	oc("delete", "forced", "--yes", "--force-finalizers").Exits(0).Says("Recorded instance", "Removed the finalizers", "forced")
	expect(t, w.Running("forced") && onlyRecord(t, w.Shell).Region == standin.Region, "the instance must be on record")
}

func TestIncident4InItsOriginalAPIGroup(t *testing.T) {
	t.Parallel()
	c := sandbox.Cluster{Plane: sandbox.NewPlane(t), T: t}
	shell := sandbox.NewShell(t, c.Kubeconfig)
	oc := viaKrew(shell)
	oneLine(t, oc("doctor"), "has no Machine API")
	oneLine(t, oc("delete", "worker", "--yes"), "has no Machine API")

	kind := schema.GroupVersionKind{Group: "cluster.k8s.io", Version: "v1alpha1", Kind: "Machine"}
	c.Install(t, sandbox.SchemalessCRD(kind))
	c.Namespaces("openshift-cluster-api")
	for name, fault := range map[string]string{
		"unlabelled": `{"spec":{"providerSpec":{"value":{"kind":"AWSMachineProviderConfig","placement":{"region":"us-east-1"}}}}}`,
		"specless":   `{"metadata":{"labels":{"sigs.k8s.io/cluster-api-cluster":"old","sigs.k8s.io/cluster-api-machine-role":"worker"}},"spec":{"providerSpec":{}}}`,
	} {
		m := &unstructured.Unstructured{}
		m.SetGroupVersionKind(kind)
		m.SetNamespace("openshift-cluster-api")
		m.SetName(name)
		m.SetFinalizers([]string{"machine.cluster.k8s.io"})
		c.Create(m)
		c.Patch(m, "%s", fault)
	}
	found := decode[report](t, oc(asJSON("doctor")...).Exits(2))
	unlabelled := found.has(t, "missing-labels", "warning", "sigs.k8s.io/cluster-api-cluster")
	specless := found.has(t, "missing-provider-spec", "warning")
	expect(t, unlabelled.Object.Name == "unlabelled" && specless.Object.Name == "specless" && specless.Object.APIGroup == kind.Group, "%+v", found)

	oc("delete", "specless", "--yes").Exits(4).Says("never finish")
	equal(t, decode[report](t, oc(asJSON("delete", "specless", "unlabelled", "--yes", "--force-finalizers")...).Exits(0)).outcomes(), "specless forced", "unlabelled forced")
	expect(t, len(records(t, shell)) == 2, "both must be on record")
}
