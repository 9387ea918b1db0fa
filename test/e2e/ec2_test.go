//go:build aws

package e2e

import (
	"encoding/base64"
	"encoding/xml"
	"fmt"
	"io"
	"net/http"
	"net/url"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// awsWorld is a cluster whose instances are in moto, an EC2 emulator. The plugin reaches that through a proxy.
type awsWorld struct {
	world
	ec2  *sandbox.Proxy
	moto string
}

func newAWSWorld(t *testing.T) awsWorld {
	w := newWorld(t)
	moto := startMoto(w.Shell)
	return awsWorld{w, useEC2(t, w.Shell, moto), moto}
}

func startMoto(shell *sandbox.Shell) string {
	port := sandbox.FreePort()
	shell = shell.With("MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	shell.Path = append([]string{filepath.Join(sandbox.Root(), ".tools", "bin")}, shell.Path...)
	shell.Start(shell.Command("moto_server", "-H", "127.0.0.1", "-p", port)).Await("Running on")
	return "http://127.0.0.1:" + port
}

// useEC2 also sets a region that the plugin must never use.
func useEC2(t *testing.T, shell *sandbox.Shell, moto string) *sandbox.Proxy {
	proxy := sandbox.NewProxy(t, &rest.Config{Host: moto})
	shell.Env = append(shell.Env, "AWS_ENDPOINT_URL="+proxy.URL, "AWS_ACCESS_KEY_ID=test", "AWS_SECRET_ACCESS_KEY=test", "AWS_REGION=us-east-1")
	return proxy
}

type ec2Reply struct {
	Launched []string `xml:"instancesSet>item>instanceId"`
	States   []string `xml:"reservationSet>item>instancesSet>item>instanceState>name"`
}

// call takes an action's parameters as names and values in turn.
func (w awsWorld) call(region, action string, parameters ...string) (reply ec2Reply) {
	w.t.Helper()
	form := url.Values{"Action": {action}, "Version": {"2016-11-15"}}
	for i := 0; i < len(parameters); i += 2 {
		form.Set(parameters[i], parameters[i+1])
	}
	request, err := http.NewRequest(http.MethodPost, w.moto, strings.NewReader(form.Encode()))
	sandbox.Must(w.t, err)
	request.Header.Set("Content-Type", "application/x-www-form-urlencoded")
	request.Header.Set("Authorization", "AWS4-HMAC-SHA256 Credential=test/20260101/"+region+"/ec2/aws4_request, SignedHeaders=host, Signature=0")
	response, err := http.DefaultClient.Do(request)
	sandbox.Must(w.t, err)
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	expect(w.t, response.StatusCode == http.StatusOK && xml.Unmarshal(body, &reply) == nil, "%s: %s", action, body)
	return reply
}

func ownershipTag(infraID string) string { return "kubernetes.io/cluster/" + infraID }

func (w awsWorld) launch(region, tag, name string) string {
	return w.call(region, "RunInstances", "ImageId", "ami-12345678", "MinCount", "1", "MaxCount", "1", "TagSpecification.1.ResourceType", "instance",
		"TagSpecification.1.Tag.1.Key", tag, "TagSpecification.1.Tag.1.Value", "owned", "TagSpecification.1.Tag.2.Key", "Name", "TagSpecification.1.Tag.2.Value", name).Launched[0]
}

func (w awsWorld) state(region, id string) string {
	return w.call(region, "DescribeInstances", "InstanceId.1", id).States[0]
}

// worker adds a running Machine with an instance of ours, and returns that instance's ID.
func (w awsWorld) worker(name string) string {
	m := sandbox.NewMachine(name)
	m.Annotations[standin.InstanceID] = w.launch(standin.Region, ownershipTag(sandbox.InfraID), name)
	w.Launch(m)
	w.AwaitRunning(name)
	return m.Annotations[standin.InstanceID]
}

var signedRegion = regexp.MustCompile(`/\d{8}/([^/]+)/ec2/`)

func inOtherRegion(r *http.Request) bool {
	return signedRegion.FindStringSubmatch(r.Header.Get("Authorization"))[1] != standin.Region
}

// form reads a request's parameters, and leaves it readable.
func form(r *http.Request) url.Values {
	values, _ := url.ParseQuery(cloudsim.BodyOf(r))
	return values
}

func onAction(action string, fault sandbox.Fault) sandbox.Fault {
	return when(func(r *http.Request) bool { return form(r).Get("Action") == action }, fault)
}

func ec2Error(status int, code string) sandbox.Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		fmt.Fprintf(w, "<Response><Errors><Error><Code>%s</Code><Message>injected</Message></Error></Errors></Response>", code)
	}
}

// smallPages makes the emulator answer with the fewest items that EC2 allows.
func smallPages(w http.ResponseWriter, r *http.Request, next http.Handler) {
	values := form(r)
	values.Set("MaxResults", "5")
	r.Body, r.ContentLength = io.NopCloser(strings.NewReader(values.Encode())), int64(len(values.Encode()))
	next.ServeHTTP(w, r)
}

// ec2Cloud is moto as a testCloud.
type ec2Cloud struct{ awsWorld }

func TestAWSEndToEnd(t *testing.T) {
	w := newAWSWorld(t)
	endToEnd(w.world, ec2Cloud{w}, cloudTraits{
		provider: "aws", spec: `{"kind":"AWSMachineProviderConfig"}`, platform: `{}`,
		api: w.ec2, loggedOut: []string{"AWS_ACCESS_KEY_ID=", "AWS_SECRET_ACCESS_KEY="},
		deletes: func(r *http.Request) bool {
			return form(r).Get("Action") == "TerminateInstances" && !form(r).Has("DryRun")
		},
		throttle: ec2Error(http.StatusServiceUnavailable, "RequestLimitExceeded"), deny: ec2Error(http.StatusForbidden, "UnauthorizedOperation"),
		console: onAction("GetConsoleOutput", func(rw http.ResponseWriter, _ *http.Request, _ http.Handler) {
			fmt.Fprintf(rw, "<GetConsoleOutputResponse><output>%s</output></GetConsoleOutputResponse>", base64.StdEncoding.EncodeToString([]byte(bootLog)))
		}),
		page: onAction("DescribeInstances", smallPages), isNextPage: func(r *http.Request) bool { return form(r).Has("NextToken") },
	})
}

func (c ec2Cloud) Start(spec cloudsim.Spec) cloudsim.VM {
	id := c.launch(standin.Region, ownershipTag(spec.Cluster), spec.Name)
	return cloudsim.VM{Spec: spec, ID: id, ProviderID: "aws:///" + standin.Zone + "/" + id}
}

func (c ec2Cloud) Runs(vm cloudsim.VM) bool { return c.state(standin.Region, vm.ID) == "running" }
func (c ec2Cloud) End(vm cloudsim.VM) {
	c.call(standin.Region, "TerminateInstances", "InstanceId.1", vm.ID)
}

func (c ec2Cloud) Protect(vm cloudsim.VM) {
	c.call(standin.Region, "ModifyInstanceAttribute", "InstanceId", vm.ID, "DisableApiTermination.Value", "true")
}
