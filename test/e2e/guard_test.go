package e2e

import (
	"context"
	"net/http"
	"strings"
	"testing"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const stripFinalizers = `{"metadata":{"finalizers":null}}`

// applyGuard waits until the policy protects this master, and at the test's end until it no longer does.
func applyGuard(t *testing.T, c sandbox.Cluster, shell *sandbox.Shell, master client.Object) {
	inForce := func() bool {
		return apierrors.IsForbidden(c.Client.Delete(context.Background(), master, client.DryRunAll))
	}
	shell.Paste("kubectl-machine guard | oc apply -f -")
	sandbox.Eventually(t, "the guard is in force", inForce)
	t.Cleanup(func() {
		sandbox.Must(t, c.Client.DeleteAllOf(context.Background(), &admissionv1.ValidatingAdmissionPolicyBinding{}))
		sandbox.Eventually(t, "the guard is lifted", func() bool { return !inForce() })
	})
}

// commandAfter is the one that a denial names after these words.
func commandAfter(denial sandbox.Result, words string) string {
	_, rest, _ := strings.Cut(denial.Says(words).Stderr, words)
	command, _, _ := strings.Cut(strings.TrimSpace(rest), ". If you must")
	return command
}

func TestGuardStopsIncidents1And4WithPlainOC(t *testing.T) {
	w := newWorld(t, "unlabelled", "specless", "stuck")
	oc := func(args ...string) sandbox.Result {
		return w.Run("oc", append([]string{"-n", sandbox.Namespace}, args...)...)
	}
	w.Patch(sandbox.Machine("unlabelled"), `{"metadata":{"labels":null}}`)
	w.Patch(sandbox.Machine("specless"), `{"spec":{"providerSpec":{"value":null}}}`)
	w.Annotate("stuck", standin.DeleteError, "access denied")
	applyGuard(t, w.Cluster, w.Shell, sandbox.Machine(w.Masters[0]))

	oc("delete", "machine", w.Masters[1], w.Masters[2]).Exits(1).Says("control-plane Machine", "oc machine replace "+w.Masters[1], "oc machine replace "+w.Masters[2])
	oc("delete", "--raw", "/apis/machine.openshift.io/v1beta1/namespaces/"+sandbox.Namespace+"/machines?labelSelector="+standin.RoleLabel+"=master").
		Exits(1).Says("control-plane Machine")
	oc("delete", "machine", "unlabelled").Exits(1).Says("lacks the label "+sandbox.ClusterLabel, "oc machine delete unlabelled -n "+sandbox.Namespace)
	oc("delete", "machine", "specless").Exits(1).Says("no providerSpec", "oc machine delete specless")
	w.untouched(append(w.Masters, "unlabelled", "specless")...)

	oc("delete", "machine", "stuck", "--wait=false").Exits(0)
	oc("delete", "machine", "stuck", "--wait=false").Exits(0)
	denial := oc("patch", "machine", "stuck", "--type=merge", "-p", stripFinalizers).Exits(1).Says(standin.InstanceOf(sandbox.Machine("stuck")).ID)
	w.Paste(commandAfter(denial, "and then force:") + " --yes --force-after 1s")
	expect(t, w.Running("stuck") && onlyRecord(t, w.Shell).Machine.Name == "stuck", "the instance must be on record")
	w.Plugin(force("specless")...).Exits(0).Says("forced")

	w.Paste(commandAfter(oc("delete", "machine", "unlabelled").Exits(1), "without the plugin:"))
	oc("delete", "machine", "unlabelled", "--wait=false").Exits(0)
	oc("patch", "machine", "unlabelled", "--type=merge", "-p", stripFinalizers).Exits(0)

	w.Patch(sandbox.Machine(w.Masters[0]), `{"spec":{"providerSpec":{"value":null}}}`)
	w.Paste(commandAfter(oc("delete", "machine", w.Masters[0]).Exits(1).Says("annotate --overwrite namespace"), "without the plugin:"))
	t.Cleanup(func() { w.Paste("oc annotate namespace " + sandbox.Namespace + " kubectl-machine.io/unguarded-") })
	sandbox.Eventually(t, "the annotation counts", func() bool { return oc("delete", "machine", w.Masters[0], "--dry-run=server").Code == 0 })
	oc("delete", "machine", w.Masters[1], "--dry-run=server").Exits(1).Says("control-plane Machine")
}

func TestGuardLetsOrdinaryWorkPass(t *testing.T) {
	t.Parallel()
	starting.Lock()
	plane := sandbox.NewPlane(t, sandbox.OpenShiftCRDs(t)...).Run("namespace")
	starting.Unlock()
	w := populate(t, sandbox.NewOpenShift(t, plane), "plain", "checked")
	w.AddSet("workers", "a", "b", "c")
	w.Namespaces("doomed")
	doomed := sandbox.NewMachine("stray-master")
	doomed.Namespace, doomed.Labels[standin.RoleLabel] = "doomed", "master"
	w.Create(doomed)
	applyGuard(t, w.Cluster, w.Shell, sandbox.Machine(w.Masters[0]))

	w.Paste("oc -n " + sandbox.Namespace + " delete machine plain")
	w.Plugin("delete", "checked", "--yes").Exits(0)
	w.Plugin("replace", "a", "--yes").Exits(0)
	w.Plugin(scaleDown("b")...).Exits(0)
	w.removeLabel("c")
	w.Paste("oc -n " + sandbox.Namespace + " delete machineset workers")
	sandbox.Eventually(t, "the garbage collector has deleted c", func() bool { return len(w.Members("workers")) == 0 })
	w.terminated("plain", "checked", "a", "b")
	w.Delete(&corev1.Namespace{ObjectMeta: sandbox.Meta("", "doomed")})
	sandbox.Eventually(t, "the namespace's Machine is deleted", func() bool { return !w.Exists(doomed) || doomed.DeletionTimestamp != nil })
	w.ManageControlPlane()
	w.Plugin("replace", w.Masters[0], "--yes").Exits(0)
}

func TestGuardOnClusterAPI(t *testing.T) {
	w := newPoolWorld(t)
	w.AddMachines("plain", "stuck")
	pool := w.AddPool(sandbox.ByDeployment, "workers", 2)
	members := pool.AwaitReady(2)
	infra := standin.InfraMachine(sandbox.CAPINamespace, "stuck")
	w.Patch(infra, `{"metadata":{"finalizers":[%q,"backup.example.com"],"annotations":{%q:"denied"}}}`, standin.InfraFinalizer, standin.DeleteError)
	applyGuard(t, w.Cluster, w.Shell, sandbox.CAPIMachine(sandbox.CAPIControlPlane))
	infraKind := strings.ToLower(standin.InfraKind.Kind)

	w.Run("kubectl", "delete", "machine", sandbox.CAPIControlPlane).Exits(1).Says("kubectl machine replace " + sandbox.CAPIControlPlane)
	w.Patch(standin.InfraMachine(sandbox.CAPINamespace, sandbox.CAPIControlPlane), `{"metadata":{"labels":{"cluster.x-k8s.io/control-plane":""}}}`)
	w.Run("kubectl", "delete", infraKind, sandbox.CAPIControlPlane).Exits(1).Says("kubectl machine replace " + sandbox.CAPIControlPlane)
	w.Run("kubectl", "delete", "machine", "plain").Exits(0)
	w.terminated("plain")
	w.Run("kubectl", "delete", "machine", "stuck", "--wait=false").Exits(0)
	id := standin.InstanceOf(sandbox.CAPIMachine("stuck")).ID
	w.Run("kubectl", "patch", "machine", "stuck", "--type=merge", "-p", stripFinalizers).Exits(1).Says(id, "--force-finalizers")
	denial := w.Run("kubectl", "patch", infraKind, "stuck", "--type=merge", "-p", stripFinalizers).Exits(1).Says(id)
	w.Paste(commandAfter(denial, "and then force:") + " --yes --force-after 1s")
	expect(t, w.Running("stuck") && onlyRecord(t, w.Shell).InstanceID == id, "the instance must be on record")

	w.Plugin("replace", members[0], "--yes").Exits(0)
	w.Move()
}

func TestGuardSaysThatAClusterIsTooOld(t *testing.T) {
	w := newWorld(t)
	proxy, shell := w.proxied()
	proxy.Inject(func(reply http.ResponseWriter, r *http.Request, next http.Handler) {
		if r.URL.Path != "/apis/admissionregistration.k8s.io/v1" {
			next.ServeHTTP(reply, r)
			return
		}
		_, _ = reply.Write([]byte(`{"resources":[{"name":"validatingwebhookconfigurations","kind":"ValidatingWebhookConfiguration"}]}`))
	})
	result := shell.Plugin("guard").Exits(1).Says("too old", "1.30", "4.17")
	expect(t, result.Stdout == "", "nothing may reach oc apply: %s", result)
}
