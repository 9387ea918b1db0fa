package cluster_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/base64"
	"encoding/pem"
	"fmt"
	"strings"
	"testing"
	"time"
)

const bootstrapper = "system:serviceaccount:openshift-machine-config-operator:node-bootstrapper"

// request adds a pending one: to serve, if it has names.
func (in *input) request(node, user string, age time.Duration, names ...string) *object {
	_, key, _ := ed25519.GenerateKey(rand.Reader)
	subject := pkix.Name{CommonName: "system:node:" + node, Organization: []string{"system:nodes"}}
	data := must(x509.CreateCertificateRequest(rand.Reader, &x509.CertificateRequest{Subject: subject, DNSNames: names}, key))
	purpose := "signerName: kubernetes.io/kube-apiserver-client-kubelet, usages: [client auth]"
	if len(names) > 0 {
		purpose = "signerName: kubernetes.io/kubelet-serving, usages: [server auth]"
	}
	encoded := base64.StdEncoding.EncodeToString(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE REQUEST", Bytes: data}))
	return in.add(object{
		apiVersion: "certificates.k8s.io/v1", kind: "CertificateSigningRequest", name: fmt.Sprint("csr-", len(*in)), created: ago(age),
		spec: fmt.Sprintf("%s, username: %q, request: %s", purpose, user, encoded),
	})
}

// joining is a cluster in which w0 has had an instance, with this address, for as long as age.
func joining(age time.Duration, address string) *input {
	in := openShift(3)
	in.drop("Node", "w0")
	m := in.find("Machine", "w0")
	m.created, m.status = ago(age), "phase: Provisioned, addresses: [{"+address+"}]"
	return in
}

func TestTheApproversRuleIsNamed(t *testing.T) {
	const dns = "type: InternalDNS, address: W0.example."
	for says, c := range map[string]struct {
		address, user string
		machineAge    time.Duration
		others        int
	}{
		"breaks none of the machine approver's rules": {dns, bootstrapper, time.Hour, 0},
		"not by the node bootstrapper":                {dns, "system:bootstrap:abc", time.Hour, 0},
		"no InternalDNS address w0.example":           {"type: Hostname, address: w0.example", bootstrapper, time.Hour, 0},
		"the limit is 2 hours":                        {dns, bootstrapper, 3 * time.Hour, 0},
		"it ignores them all":                         {dns, bootstrapper, time.Hour, 110},
	} {
		in := joining(c.machineAge, c.address)
		in.request("w0.example", c.user, 10*time.Minute)
		for range c.others {
			in.request("w1", "system:node:w1", time.Minute, "w1")
		}
		in.doctor(t).has("^no-node warning w0: .*" + says + ".*certificate approve")
	}
}

func TestRequestsOfNodesThatHaveJoined(t *testing.T) {
	in := openShift(3)
	serving := in.request("w1", "system:node:w1", time.Hour, "w1.example")
	in.doctor(t).has("^unsettled warning w1: .*logs, exec.*the name w1.example is not among")
	serving.spec = strings.Replace(serving.spec, "signerName: kubernetes.io/kubelet-serving, ", "", 1)
	in.doctor(t).has("^unsettled warning w1: .*logs, exec")
	in.request("w1", "system:node:w1", time.Minute, "w1.example").status = `conditions: [{type: Approved, status: "True"}]`
	in.doctor(t).lacks(alarm)

	in.unplug("w0")
	in.request("w0", bootstrapper, time.Hour)
	in.doctor(t).has("^node-unhealthy warning w0: .*exists already.*certificate approve").lacks("machine delete")
}

func TestRequestUnderALostHostNameIsNotToBeApproved(t *testing.T) {
	in := openShift(3)
	in.request("spare", bootstrapper, time.Hour)
	in.doctor(t).has("^unsettled warning spare: .*certificate approve")
	in.unplug("w0")
	in.doctor(t).has("^unsettled warning spare: .*lost its own. Unreachable now: w0").lacks("certificate approve")
}

func TestSilentInstanceHasAConsoleAndPerhapsAnOldImage(t *testing.T) {
	in := joining(time.Hour, "type: InternalIP, address: 10.0.0.9")
	in.doctor(t).has("^no-node warning w0: .*aws ec2 get-console-output.*i-w0").lacks("image")
	also(&in.find("ClusterVersion", "version").status, "history: [{version: 4.20.2}, {version: 4.8.3}]")
	in.doctor(t).has("^no-node warning w0: .*installed with 4.8.3.*coreos-bootimages")
	skew := in.add(object{apiVersion: "operator.openshift.io/v1", kind: "MachineConfiguration", name: "cluster"})
	skew.status = "bootImageSkewEnforcementStatus: {automatic: {ocpVersion: 4.19.0}}"
	in.doctor(t).lacks("image")
}

func TestUnlinkedNodeIsFoundByNameOrAddress(t *testing.T) {
	for node, address := range map[string]string{"w0.example": "10.9.9.9", "other": "10.0.0.9"} {
		in := joining(time.Hour, "type: InternalIP, address: 10.0.0.9")
		joined := in.node(node, "worker")
		joined.spec = "taints: [{key: node.cloudprovider.kubernetes.io/uninitialized, effect: NoSchedule}]"
		also(&joined.status, "addresses: [{type: InternalIP, address: "+address+"}]")
		in.app("shop", "web", node)
		in.doctor(t).has("^node-unlinked warning w0: .*no providerID.*uninitialized").lacks("has not joined", "^node-without-machine warning")
		in.doctor(t, "w0").has("^node-unlinked error w0: .*shop/web").lacks("nothing to drain")
		in.drop("Pod", "web")
		also(&joined.spec, "unschedulable: true")
		diagnose(t, in.gather(t), "", "w0").has("^node-unlinked error .*whatever runs there") // a must-gather lacks most pods
	}
}

func TestMastersLeftFromTheInstallersManifests(t *testing.T) {
	in := openShift(0)
	in.node("control-a", "master")
	in.machine("m0", "master").spec = "providerSpec: {value: {kind: AWSMachineProviderConfig}}"
	in.drop("Node", "m0")
	in.find("Machine", "m0").status = "phase: Provisioning, errorMessage: template not found"
	in.doctor(t).has("^no-node warning m0: .*control-a, which no Machine made").lacks("m0: .*(Fix what|Restore what)", "will not recover")
}

func TestCredentialsThatWereNeverIssued(t *testing.T) {
	in := openShift(3)
	in.drop("Node", "w0")
	m := in.find("Machine", "w0")
	m.spec, m.status = "providerSpec: {value: {kind: AWSMachineProviderConfig}}", ""
	in.add(object{apiVersion: "cloudcredential.openshift.io/v1", kind: "CredentialsRequest", namespace: "operator", name: "machines",
		spec: "secretRef: {namespace: " + home + "}"}).
		says(`type: InsufficientCloudCreds, status: "False", reason: Sufficient`, time.Hour).
		says(`type: CredentialsProvisionFailure, status: "True", message: keys are not allowed`, time.Hour)
	in.doctor(t).has("^unsettled warning machines: .*keys are not allowed").lacks("InsufficientCloudCreds")
}

func TestInferenceYieldsToTheController(t *testing.T) {
	in := kubeadm()
	m := in.find("Machine", "w0")
	also(&m.metadata, fmt.Sprintf("deletionTimestamp: %q", ago(time.Hour)))
	m.says(`type: Deleting, status: "True", reason: DrainingNode, message: "Drain not completed yet:\n* Pod batch/sleeper: waiting for completion"`, time.Hour)
	also(&in.find("Node", "w0").spec, "unschedulable: true")
	in.app("batch", "sleeper", "w0").status = "phase: Succeeded"
	in.doctor(t).has("^deletion-stuck warning w0: .*batch/sleeper.*delete pods/sleeper").lacks("Every pod has left")
}

func TestRemedyForAHostFollowsItsError(t *testing.T) {
	in := onMetal()
	host := in.find("BareMetalHost", "rack-1")
	host.status = "provisioning: {state: deprovisioning}, errorType: provisioning error, errorMessage: Timeout reached while cleaning the node"
	in.doctor(t).has("^baremetal-host warning w0: .*automatedCleaningMode").lacks("credentials")
	host.status = "provisioning: {state: registering}, errorType: registration error, errorMessage: HTTP 401"
	in.doctor(t).has("^baremetal-host warning w0: .*credentials")
}

func TestBudgetThatCrashedPodsHaveShut(t *testing.T) {
	for age, shut := range map[time.Duration]bool{3 * time.Hour: true, 10 * time.Minute: false} {
		in := openShift(3)
		in.app("shop", "billing", "w0")
		crashed := in.app("shop", "billing-2", "w1")
		crashed.labels, crashed.status = "app: billing", "phase: Running"
		crashed.says(`type: Ready, status: "False"`, age)
		in.add(object{apiVersion: "policy/v1", kind: "PodDisruptionBudget", namespace: "shop", name: "billing",
			spec: "maxUnavailable: 1, selector: {matchLabels: {app: billing}}", status: "expectedPods: 2, currentHealthy: 1, desiredHealthy: 1"})
		in.doctor(t).match(shut, []string{"^pdb-blocks-drain warning billing: .*shop/billing-2"})
	}
}
