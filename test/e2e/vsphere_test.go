package e2e

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	configv1 "github.com/openshift/api/config/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

const vSphereWorkspace = `"workspace":{"server":"127.0.0.1","datacenter":"DC0","datastore":"LocalDS_0","folder":"/DC0/vm","resourcePool":"` + cloudsim.VCenterPool + `"}`

func newVSphereWorld(t *testing.T) (world, *cloudsim.VCenter, cloudTraits) {
	w, cloud := newWorld(t), cloudsim.NewVCenter()
	t.Cleanup(cloud.Close)
	calls := func(method string) func(*http.Request) bool {
		return func(r *http.Request) bool { return cloudsim.Calls(r, method) }
	}
	return w, cloud, cloudTraits{
		provider: "vsphere", spec: `{"kind":"VSphereMachineProviderSpec",` + vSphereWorkspace + `}`, platform: `{"type":"VSphere","aws":null}`,
		api: w.serve(cloud, httptest.NewTLSServer), loggedOut: []string{"GOVC_URL="}, deletes: calls("Destroy_Task"),
		throttle: func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			rw.WriteHeader(http.StatusServiceUnavailable)
		},
		deny: func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { cloudsim.SOAPFault(rw, "NoPermission") },
		page: smallResults, isNextPage: calls("ContinueRetrievePropertiesEx"),
	}
}

func smallResults(rw http.ResponseWriter, r *http.Request, next http.Handler) {
	body := strings.Replace(cloudsim.BodyOf(r), "<options></options>", "<options><maxObjects>3</maxObjects></options>", 1)
	r.Body = io.NopCloser(strings.NewReader(body))
	next.ServeHTTP(rw, r)
}

func TestVSphereEndToEnd(t *testing.T) { endToEnd(newVSphereWorld(t)) }

// useActuator gives OpenShift's vSphere actuator what it needs, and returns the providerSpec that it acts on.
func useActuator(w world, v *cloudsim.VCenter) string {
	const template = "DC0_H0_VM0"
	cloudsim.Await(v.Object(v.Named(template)).PowerOff(w.t.Context()))
	cloudsim.Await(v.Object(v.Named(template)).UpgradeVM(w.t.Context(), "vmx-15"))
	v.DefineTag("openshift-"+sandbox.InfraID, sandbox.InfraID)
	config := fmt.Sprintf("[Global]\ninsecure-flag = 1\n[VirtualCenter \"127.0.0.1\"]\nport = %s\nuser = user\npassword = pass\n", v.URL.Port())
	w.Create(
		&corev1.Secret{ObjectMeta: sandbox.Meta(sandbox.Namespace, "vsphere"), StringData: map[string]string{"127.0.0.1.username": "user", "127.0.0.1.password": "pass"}},
		&corev1.Secret{ObjectMeta: sandbox.Meta(sandbox.Namespace, "user-data"), StringData: map[string]string{"userData": "{}"}},
		&corev1.ConfigMap{ObjectMeta: sandbox.Meta(standin.CloudNamespace, "vsphere"), Data: map[string]string{"config": config}},
	)
	w.Patch(&configv1.Infrastructure{ObjectMeta: sandbox.Meta("", "cluster")}, `{"spec":{"cloudConfig":{"name":"vsphere","key":"config"}}}`)
	return `{"kind":"VSphereMachineProviderSpec","template":"` + template + `","diskGiB":20,"network":{"devices":[{"networkName":"VM Network"}]},` +
		`"credentialsSecret":{"name":"vsphere"},"userDataSecret":{"name":"user-data"},` + vSphereWorkspace + `}`
}

func TestVSphereWithOpenShiftsActuator(t *testing.T) {
	base, cloud, traits := newVSphereWorld(t)
	traits.spec = useActuator(base, cloud)
	w := onCloud(base, cloud, traits)
	names := []string{"witness", "plain", "held", "stuck", "by-hand"}
	for _, name := range names {
		w.Create(w.newMachine(name))
	}
	w.AwaitRunning(names...)
	vms := map[string]cloudsim.VM{}
	for _, name := range names {
		vms[name] = cloud.Named(name)
	}
	w.Plugin("doctor").Exits(0)
	w.Plugin("delete", "plain", "--yes").Exits(0).Says("Terminated instance", "machine/plain deleted").Never("Stuck", "Recorded")
	w.ended(vms["plain"])

	volume := cloud.AttachVolume(vms["held"])
	w.Plugin("delete", "held", "--yes", "--wait=false").Exits(0)
	held := diagnosis(t, w.Shell, "deletion-stuck", "to be detached. Requested by admin.")
	w.Paste(held.option(t, "detach the disks").Commands[0] + " --yes").Says("Terminated instance")
	expect(t, cloud.HasFile(volume), "the provider destroyed a volume")

	volume = cloud.AttachVolume(vms["stuck"])
	w.Plugin("delete", "stuck", "--yes", "--wait=false").Exits(0)
	diagnosis(t, w.Shell, "deletion-stuck", "additional attached disks")
	w.Plugin(append(force("stuck"), "--force-after", "0")...).Exits(0).Says("govc device.remove -keep", "&& govc vm.destroy")
	equal(t, w.states("verify"), "stuck running")
	equal(t, w.states("scan"), "stuck running")
	w.Plugin(terminate("stuck")...).Exits(0).Says("Proof: tag "+sandbox.InfraID, "Detach and keep disk "+volume, "kept", "Node "+sandbox.NodeOf("stuck")+" removed")
	w.ended(vms["stuck"])
	expect(t, cloud.HasFile(volume) && !cloud.HasFile("[LocalDS_0] stuck/stuck.vmx"), "only the volume's disk may survive")

	volume = cloud.AttachVolume(vms["by-hand"])
	w.orphan("by-hand")
	advice := decode[struct {
		Items []struct {
			Advice struct{ Delete string }
		}
	}](t, w.Plugin("orphans", "list", "-o", "json").Exits(0)).Items[0].Advice
	w.Paste(advice.Delete)
	w.ended(vms["by-hand"])
	expect(t, cloud.HasFile(volume), "the printed commands destroyed a volume")
}
