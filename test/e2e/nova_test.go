//go:build nova

package e2e

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"strings"
	"testing"

	machinev1 "github.com/openshift/api/machine/v1beta1"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// openStack is the real Nova, beside stand-ins for Keystone, Neutron and Cinder.
type openStack struct {
	*cloudsim.OpenStack
	t    *testing.T
	nova string
}

func startNova(shell *sandbox.Shell) string {
	prefix, port := filepath.Join(sandbox.Root(), ".tools", "nova"), sandbox.FreePort()
	libraries, _ := filepath.Glob(filepath.Join(prefix, "usr/lib/*-linux-gnu"))
	shell = shell.With("PYTHONPATH="+filepath.Join(prefix, "usr/lib/python3/dist-packages"), "LD_LIBRARY_PATH="+strings.Join(libraries, ":"), "HTTP_PROXY=", "HTTPS_PROXY=")
	shell.Path = []string{filepath.Join(prefix, "usr/bin"), "/usr/bin"}
	shell.Start(shell.Command("python3", filepath.Join(sandbox.Root(), "test/programs/serve_nova.py"), port)).Await("Serving")
	return "127.0.0.1:" + port
}

func newOpenStackWorld(t *testing.T) (world, *openStack, cloudTraits) {
	w := newWorld(t)
	cloud := &openStack{t: t, nova: startNova(w.Shell)}
	cloud.OpenStack = cloudsim.AroundNova(httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: cloud.nova}), cloud.Runs)
	failing := func(status int) sandbox.Fault {
		return func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) { rw.WriteHeader(status) }
	}
	return w, cloud, cloudTraits{
		provider: "openstack", spec: `{"kind":"OpenstackProviderSpec","cloudName":"shiftstack"}`, platform: `{"type":"OpenStack","aws":null}`,
		api: w.serve(cloud, httptest.NewServer), loggedOut: []string{"OS_CLIENT_CONFIG_FILE=missing.yaml"}, deletes: isDelete,
		throttle: failing(http.StatusTooManyRequests), deny: failing(http.StatusForbidden),
		isNextPage: func(r *http.Request) bool { return r.URL.Query().Has("marker") },
		console:    answering("/action", `{"output":%s}`),
	}
}

// call returns the status, and the ID of the server in the answer.
func (o *openStack) call(method, path, body string) (int, string) {
	request, err := http.NewRequest(method, "http://"+o.nova+"/v2.1/servers"+path, strings.NewReader(body))
	sandbox.Must(o.t, err)
	request.Header = http.Header{"Content-Type": {"application/json"}, "X-Openstack-Nova-Api-Version": {"2.52"}}
	response, err := http.DefaultClient.Do(request)
	sandbox.Must(o.t, err)
	defer response.Body.Close()
	var reply struct{ Server struct{ ID string } }
	_ = json.NewDecoder(response.Body).Decode(&reply) // some answers are empty
	return response.StatusCode, reply.Server.ID
}

func (o *openStack) Start(spec cloudsim.Spec) cloudsim.VM {
	const server = `{"server":{"name":%q,"flavorRef":"1","imageRef":"155d900f-4e14-4e4c-a73d-069cbf4541e6","networks":"none","tags":["%s"]}}`
	code, id := o.call(http.MethodPost, "", fmt.Sprintf(server, spec.Name, strings.Join(cloudsim.NovaTags(spec), `","`)))
	expect(o.t, code == http.StatusAccepted, "Nova answers %d", code)
	return cloudsim.VM{Spec: spec, ID: id, ProviderID: "openstack:///" + id}
}

func (o *openStack) Runs(vm cloudsim.VM) bool {
	code, _ := o.call(http.MethodGet, "/"+vm.ID, "")
	return code == http.StatusOK
}

func (o *openStack) End(vm cloudsim.VM) { o.call(http.MethodDelete, "/"+vm.ID, "") }
func (o *openStack) Protect(vm cloudsim.VM) {
	o.call(http.MethodPost, "/"+vm.ID+"/action", `{"lock":null}`)
}

func TestOpenStackEndToEnd(t *testing.T) { endToEnd(newOpenStackWorld(t)) }

func TestOpenStackIncident2EndsWell(t *testing.T) {
	base, cloud, traits := newOpenStackWorld(t)
	w := onCloud(base, cloud, traits)
	const name = sandbox.InfraID + "-w"
	w.worker(name + "-1")
	server := cloud.Start(cloudsim.Spec{Name: name, Cluster: sandbox.InfraID, ByProvider: true})
	theirs := cloud.Start(cloudsim.Spec{Name: name, Cluster: namesake, ByProvider: true})
	ours := "Created by cluster-api-provider-openstack cluster " + sandbox.Namespace + "-" + sandbox.InfraID
	cloud.Add(
		cloudsim.Part{Kind: cloudsim.Ports, Name: name + "-1-0", Description: ours},
		cloudsim.Part{Kind: cloudsim.Ports, Name: name + "-theirs", Description: "Created by cluster-api-provider-openstack cluster other"},
		cloudsim.Part{Kind: cloudsim.Volumes, Name: "pvc-1"},
	)
	others := cloud.Parts()
	cloud.Add(
		cloudsim.Part{Kind: cloudsim.Ports, Name: name + "-0", Description: ours, VM: server},
		cloudsim.Part{Kind: cloudsim.Trunks, Name: name + "-0", Description: ours, On: name + "-0"},
		cloudsim.Part{Kind: cloudsim.Volumes, Name: name + "-root", Description: "Root volume for " + name},
	)

	m := w.newMachine(name)
	m.Annotations = map[string]string{standin.NeverJoins: "true", standin.DeleteError: "error deleting Openstack instance: Resource not found"}
	w.Launch(m)
	w.AwaitPhase(name, machinev1.PhaseProvisioned)
	w.Plugin(append(force(name), "--force-after", "0")...).Exits(0)
	expect(t, onlyRecord(t, w.Shell).InstanceID == "", "the record must know no ID")

	openrc := w.With("OS_CLIENT_CONFIG_FILE=missing.yaml", "OS_AUTH_URL="+w.api.URL+"/v3", "OS_USERNAME=me", "OS_PASSWORD=secret",
		"OS_PROJECT_NAME=shop", "OS_USER_DOMAIN_NAME=Users", "OS_PROJECT_DOMAIN_NAME=Projects")
	openrc.Plugin("orphans", "verify").Exits(0).Says("running")
	w.api.Inject(on(http.MethodDelete, "-root", traits.deny))
	w.Plugin(terminate(name)...).Exits(1).Says("Terminate instance "+server.ID, "Delete trunk", "Delete port", "Delete root volume", "lack the right")
	equal(t, w.states("list"), name+" leftovers")
	w.api.Inject(nil)
	w.Plugin(terminate("--all")...).Exits(0)
	w.ended(server)
	w.stillRun(theirs)
	equal(t, cloud.Parts(), others...)
	equal(t, w.states("list"))
}
