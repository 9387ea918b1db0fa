package cluster_test

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"testing"
	"time"
)

// ago is a time before the capture.
func ago(d time.Duration) string {
	return must(time.Parse(time.RFC3339, captured)).Add(-d).Format(time.RFC3339)
}

// says adds a condition, of which fields has all but the time.
func (o *object) says(fields string, age time.Duration) *object {
	condition := fmt.Sprintf("{%s, lastTransitionTime: %q}", fields, ago(age))
	if strings.Contains(o.status, "conditions: [") {
		o.status = strings.Replace(o.status, "conditions: [", "conditions: ["+condition+", ", 1)
	} else {
		also(&o.status, "conditions: ["+condition+"]")
	}
	return o
}

// event is in the old API, or if its message begins with "note:" in the new one.
type event struct {
	about                 *object
	kind, reason, message string
	count                 int
	age                   time.Duration
}

func (in input) with(events ...event) string {
	text := in.String()
	for i, e := range events {
		format := "---\n{apiVersion: v1, kind: Event, metadata: {name: e%d, namespace: %s}, involvedObject: {kind: %s, name: %s, uid: %[4]s}, " +
			"type: %s, reason: %s, message: %q, count: %d, lastTimestamp: %q}\n"
		message, isNew := strings.CutPrefix(e.message, "note:")
		if isNew {
			format = "---\n{apiVersion: events.k8s.io/v1, kind: Event, metadata: {name: e%d, namespace: %s}, regarding: {kind: %s, name: %s, uid: %[4]s}, " +
				"type: %s, reason: %s, note: %q, series: {count: %d, lastObservedTime: %q}}\n"
		}
		at := ago(e.age)
		if isNew {
			at = strings.Replace(at, "Z", ".000000Z", 1)
		}
		text += fmt.Sprintf(format, i, e.about.namespace, e.about.kind, e.about.name, e.kind, e.reason, message, e.count, at)
	}
	return text
}

const bootstrapAPI = "bootstrap.cluster.x-k8s.io"

// wholeChain is a healthy cluster in which w0 also has a bootstrap configuration of a kind that the plugin does not know.
func wholeChain() *input {
	in := kubeadm()
	in.add(object{apiVersion: bootstrapAPI + "/v1", kind: "ZebraConfig", namespace: fleet, name: "w0"})
	also(&in.find("Machine", "w0").spec, "bootstrap: {dataSecretName: w0, configRef: {apiGroup: "+bootstrapAPI+", kind: ZebraConfig, name: w0}}")
	pod := in.app("zebra-system", "zebra-manager-5d9c", "management")
	pod.labels = "cluster.x-k8s.io/provider: bootstrap-zebra"
	return in
}

func onMetal() *input {
	in := openShift(3)
	in.add(object{apiVersion: "metal3.io/v1alpha1", kind: "BareMetalHost", namespace: home, name: "rack-1", spec: "consumerRef: {name: w0}",
		status: "provisioning: {state: provisioned}"})
	in.find("Machine", "w0").spec = "providerSpec: {value: {kind: BareMetalMachineProviderSpec}}, providerID: baremetalhost:///" + home + "/rack-1/1"
	in.add(object{apiVersion: mapi + "/v1", kind: "ControlPlaneMachineSet", namespace: home, name: "cluster", spec: "state: Active, replicas: 3"})
	return in
}

func invented(random *rand.Rand) string {
	word := []byte{byte('A' + random.IntN(26))}
	for range 7 {
		word = append(word, "qxzjkvwy"[random.IntN(8)])
	}
	return string(word)
}

func TestAnInventedFailureOnAnyObjectIsQuoted(t *testing.T) {
	chains := map[string]struct {
		build func() *input
		links string
	}{
		"Cluster API": {wholeChain, "Cluster/edge AWSCluster/edge KubeadmControlPlane/plane MachineDeployment/pool MachineSet/workers " +
			"Machine/w0 ZebraConfig/w0 AWSMachine/w0 Node/w0"},
		"OpenShift": {onMetal, "Etcd/cluster ControlPlaneMachineSet/cluster MachineSet/workers Machine/w0 Machine/m1 BareMetalHost/rack-1 Node/w0 Node/m2"},
	}
	shapes := []string{
		`type: %sReady, status: "False", reason: %s`, `type: %sDegraded, status: "True", reason: %s`,
		`type: %s, status: "False", reason: %sFailed`, `type: %sHealthy, status: Unknown, reason: %s`,
	}
	random := rand.New(rand.NewPCG(25, 1))
	for name, chain := range chains {
		chain.build().doctor(t).lacks(alarm)
		for link := range strings.FieldsSeq(chain.links) {
			for _, shape := range shapes {
				in, words := chain.build(), "the "+invented(random)+" is "+invented(random)
				kind, objectName, _ := strings.Cut(link, "/")
				age := 10*time.Minute + time.Duration(random.IntN(100))*time.Hour
				in.find(kind, objectName).says(fmt.Sprintf(shape+", message: %s", invented(random), invented(random), words), age)
				t.Run(name+" "+link, func(t *testing.T) { in.doctor(t).has(alarm + ".*" + words) })
			}
		}
	}
}

// stalls hold w0 at a stage that began at a time, and name what doctor then says.
var stalls = map[string]func(in *input, m *object, began string){
	"bootstrap data from ZebraConfig": func(in *input, m *object, _ string) {
		unprovision(in, m)
		m.spec = strings.Replace(m.spec, "dataSecretName: w0, ", "", 1)
	},
	"waits for AWSMachine w0": func(in *input, m *object, _ string) { unprovision(in, m) },
	"as stopped": func(in *input, m *object, _ string) {
		unlink(in, m)
		in.find("AWSMachine", "w0").status = "instanceState: stopped"
	},
	"has not joined": func(in *input, m *object, _ string) { unlink(in, m) },
	"is not linked": func(in *input, m *object, began string) {
		m.status = "phase: Provisioned"
		in.find("Node", "w0").spec, in.find("Node", "w0").created = "", began
	},
	"still has taint": func(in *input, _ *object, began string) {
		node := in.find("Node", "w0")
		node.created = began
		also(&node.spec, "taints: [{key: node.cluster.x-k8s.io/uninitialized, effect: NoSchedule}]")
	},
	"still in phase Provisioned": func(in *input, m *object, began string) {
		m.status, in.find("Node", "w0").created = "phase: Provisioned, nodeRef: {name: w0}", began
	},
}

func unlink(in *input, m *object) {
	in.drop("Node", "w0")
	m.status = "phase: Provisioned"
}

func unprovision(in *input, m *object) {
	unlink(in, m)
	m.spec, m.status, in.find("AWSMachine", "w0").spec = m.spec[:strings.Index(m.spec, "providerID")]+m.spec[strings.Index(m.spec, "bootstrap:"):], "phase: Pending", ""
}

func TestAStageIsQuietWithinItsAllowanceAndReportedPastIt(t *testing.T) {
	random := rand.New(rand.NewPCG(25, 2))
	for words, stall := range stalls {
		for range 5 {
			held := func(age time.Duration) diagnosis {
				in := wholeChain()
				m := in.find("Machine", "w0")
				m.created = ago(age)
				stall(in, m, m.created)
				// What owners say of a new Machine, and say anew at each change.
				m.says(`type: Ready, status: "False", reason: NotReady, message: waiting`, time.Second)
				in.find("MachineDeployment", "pool").says(`type: ScalingUp, status: "True", reason: ScalingUp`, age)
				in.find("Cluster", "edge").says(`type: WorkerMachinesReady, status: "False", reason: NotReady, message: waiting`, age)
				return in.doctor(t)
			}
			held(time.Duration(random.IntN(290)) * time.Second).lacks(alarm)
			held(21*time.Minute + time.Duration(random.IntN(5000))*time.Minute).has(`^\S+ warning w0: .*` + words).lacks("^unsettled warning (pool|edge)")
		}
	}
}

func TestUpdatesAreQuiet(t *testing.T) {
	in := openShift(3)
	in.find("Etcd", "cluster").says(`type: NodeInstallerProgressing, status: "True", message: 1 node is at revision 7`, 12*time.Minute).
		says(`type: StaticPodsDegraded, status: "True", reason: Error, message: container etcd is waiting`, time.Minute)
	node := in.find("Node", "w0")
	node.annotations = "machineconfiguration.openshift.io/state: Working"
	node.status = strings.Replace(ready("Unknown"), longAgo, ago(8*time.Minute), 1)
	in.doctor(t).lacks(alarm)

	in = wholeChain()
	in.find("Machine", "w1").created = ago(8 * time.Minute)
	in.find("MachineDeployment", "pool").says(`type: RollingOut, status: "True", reason: RollingOut`, 5*time.Hour)
	in.find("Machine", "w0").says(`type: UpToDate, status: "False", reason: NotUpToDate`, 5*time.Hour)
	in.doctor(t).lacks(alarm)
	in.find("Machine", "w1").created = longAgo
	in.doctor(t).has("^unsettled warning pool: .*RollingOut True")
}

func TestWarningEventsOfBothAPIsCountWhileTheyRecur(t *testing.T) {
	for _, prefix := range []string{"", "note:"} {
		in := wholeChain()
		warning := event{in.find("ZebraConfig", "w0"), "Warning", "Striped", prefix + "quota of stripes exceeded", 9, time.Minute}
		diagnose(t, "-", in.with(warning)).has("^unsettled warning w0: This ZebraConfig .*9 times: quota of stripes.*Raise that quota.*deployments.apps/zebra-manager ").
			lacks("credentials")
		warning.age = time.Hour
		diagnose(t, "-", in.with(warning)).lacks(alarm)
	}
}

func TestRemediationLoop(t *testing.T) {
	deletions := func(apart time.Duration) diagnosis {
		in := openShift(3)
		in.add(object{apiVersion: mapi + "/v1beta1", kind: "MachineHealthCheck", namespace: home, name: "watch",
			spec: "selector: {matchLabels: {" + mapi + "/cluster-api-machine-role: worker}}, unhealthyConditions: [{type: Ready, status: Unknown, timeout: 5m}]"})
		var events []event
		for i := range 5 {
			gone := &object{kind: "Machine", namespace: home, name: fmt.Sprint("workers-", i)}
			message := "Machine " + home + "/watch/" + gone.name + "/ has been remediated by requesting to delete Machine object"
			events = append(events, event{gone, "Normal", "MachineDeleted", message, 1, time.Duration(i) * apart})
		}
		return diagnose(t, "-", in.with(events...))
	}
	deletions(10 * time.Minute).has("^remediation-loop warning workers: Health check watch .*5 Machines in 40m.*cluster.x-k8s.io/paused=")
	deletions(time.Second).lacks("^remediation-loop")
}

func TestDeletionOfAClusterWithoutMachinesIsAccountedFor(t *testing.T) {
	in := kubeadm()
	in.find("AWSCluster", "edge").metadata = fmt.Sprintf("finalizers: [awscluster], deletionTimestamp: %q", ago(3*time.Hour))
	in.doctor(t).has("^unsettled warning edge: This AWSCluster has been deleting .*finalizer awscluster").lacks("patch")
}

func TestProviderThatIsDown(t *testing.T) {
	in := wholeChain()
	in.find("Pod", "zebra-manager-5d9c").status = "phase: Pending"
	in.doctor(t).has("^controller-down warning zebra-manager: Provider bootstrap-zebra is down")
}

func TestMemberThatCannotBeInspectedIsNotCalledLost(t *testing.T) {
	in := kubeadm()
	plane := in.find("KubeadmControlPlane", "plane")
	plane.spec = "replicas: 1"
	m := in.capiMachine("cp", "control-plane").ownedBy(plane)
	m.labels = `cluster.x-k8s.io/control-plane: ""`
	m.says(`type: EtcdMemberHealthy, status: Unknown, reason: InspectionFailed, message: no route`, time.Hour)
	in.doctor(t).has("^etcd-degraded warning .*cannot inspect").lacks("lost its majority", "machine (replace|delete)")
	m.says(`type: EtcdPodHealthy, status: "False", reason: Failed`, time.Hour)
	in.doctor(t).has("^etcd-degraded error .*lost its majority")
}

func TestAlphaVersionsAreReadAsTheOldestKnown(t *testing.T) {
	in := kubeadm()
	in.find("AWSMachine", "w0").says(`type: Tagged, status: "False", reason: Failed, message: no tags`, time.Hour)
	old := regexp.MustCompile(`apiGroup: ([\w.-]+)`).ReplaceAllString(strings.ReplaceAll(in.String(), "v1beta2", "v1alpha4"), "apiVersion: $1/v1alpha4")
	diagnose(t, "-", old).has("warning w0: .*AWSMachine.*no tags")
}

// Each of these is what a real object says when all is well.
func TestWhatHealthyObjectsSayIsQuiet(t *testing.T) {
	for _, c := range []struct{ object, condition string }{
		{"BareMetalHost/rack-1", `type: AvailableForProvisioning, status: "False", reason: NotAvailable`},
		{"BareMetalHost/rack-1", `type: Provisioned, status: "False", reason: NotProvisioned`},
		{"Node/w0", `type: GPUDriverInstalled, status: "True"`},
		{"Node/w0", `type: EtcdIsVoter, status: "True", reason: MemberNotLearner`},
		{"Node/w0", `type: KernelDeadlock, status: "False", reason: KernelHasNoDeadlock`},
		{"Etcd/cluster", `type: EtcdMembersProgressing, status: "False", reason: AsExpected`},
		{"KubeadmControlPlane/plane", `type: EKSControlPlaneCreating, status: "False", reason: created, severity: Info`},
		{"KubeadmControlPlane/plane", `type: ExternalDNSReachable, status: Unknown, message: External DNS is not configured`},
		{"AWSCluster/edge", `type: FailureDomainsValidated, status: "True"`},
	} {
		kind, name, _ := strings.Cut(c.object, "/")
		in := onMetal()
		if kind == "KubeadmControlPlane" || kind == "AWSCluster" {
			in = kubeadm()
		}
		in.find(kind, name).says(c.condition, time.Hour)
		in.doctor(t).lacks(alarm)
	}
}

func TestAnOwnerThatWaitsForANewMachineIsQuiet(t *testing.T) {
	in := kubeadm()
	plane := in.find("KubeadmControlPlane", "plane")
	m := in.capiMachine("cp", "").ownedBy(plane)
	m.labels, m.created = `cluster.x-k8s.io/control-plane: ""`, ago(3*time.Minute)
	m.says(`type: NodeKubeadmLabelsAndTaintsSet, status: Unknown, reason: InspectionFailed, message: Waiting for a Node`, 3*time.Minute)
	diagnose(t, "-", in.with(event{plane, "Warning", "ControlPlaneUnhealthy", "Waiting for control plane to pass preflight checks", 30, 0})).
		lacks("^unsettled warning")
}

func TestTroubleInMildWordsIsReported(t *testing.T) {
	for _, c := range []struct{ object, condition string }{
		{"KubeadmControlPlane/plane", `type: APIReachable, status: "False", severity: Error, reason: ServiceDisabled`},
		{"AWSMachine/w0", `type: Progressing, status: "False", reason: ProgressDeadlineExceeded`},
		{"Node/w0", `type: EtcdIsVoter, status: "False", reason: MemberIsLearner`},
	} {
		kind, name, _ := strings.Cut(c.object, "/")
		in := kubeadm()
		in.find(kind, name).says(c.condition+", message: mild words", time.Hour)
		in.doctor(t).has(alarm + ".*mild words")
	}
	in := openShift(3)
	oops := event{&object{kind: "Node", namespace: "default", name: "w0"}, "Warning", "KernelOops", "page fault", 40, 0}
	diagnose(t, "-", in.with(oops)).has("^unsettled warning w0: This Node .*page fault")
}
