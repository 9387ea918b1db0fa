package cluster_test

import (
	"fmt"
	"strings"
	"testing"
)

// indexed has masters shop-0 to shop-2 at 10.0.0.0 and up, as voters a0 to a2, under a set in this state.
func indexed(state string) *input {
	in := openShift(3)
	for i := range 3 {
		m := in.find("Machine", fmt.Sprint("m", i))
		m.name = fmt.Sprint("shop-", i)
		m.spec = strings.Replace(m.spec, "instanceType", "loadBalancers: [{name: api}], instanceType", 1)
		also(&m.status, fmt.Sprintf("addresses: [{type: InternalIP, address: 10.0.0.%d}]", i))
	}
	in.voters(0, 1, 2)
	in.add(object{apiVersion: mapi + "/v1", kind: "ControlPlaneMachineSet", namespace: home, name: "cluster", spec: "replicas: 3, state: " + state})
	return in
}

func (in *input) voters(addresses ...int) {
	in.drop("ConfigMap")
	var data []string
	for _, n := range addresses {
		data = append(data, fmt.Sprintf("a%d: 10.0.0.%[1]d", n))
	}
	in.add(object{apiVersion: "v1", kind: "ConfigMap", namespace: "openshift-etcd", name: "etcd-endpoints"}).data = strings.Join(data, ", ")
}

// revisions are those of the Nodes, by name. The latest is 9.
func (in input) revisions(byNode map[string]int) {
	var entries []string
	for node, revision := range byNode {
		entries = append(entries, fmt.Sprintf("{nodeName: %s, currentRevision: %d}", node, revision))
	}
	also(&in.find("Etcd", "cluster").status, "latestAvailableRevision: 9, nodeStatuses: ["+strings.Join(entries, ", ")+"]")
}

// successor is master shop-new-N, on Node m9 at 10.0.0.9.
func (in *input) successor(index int) *object {
	m := in.machine("m9", "master")
	m.name, m.created = fmt.Sprint("shop-new-", index), captured
	also(&m.status, "addresses: [{type: InternalIP, address: 10.0.0.9}]")
	return m
}

func (o *object) deleted() {
	also(&o.metadata, fmt.Sprintf("deletionTimestamp: %q", captured))
	o.status = strings.Replace(o.status, "Running", "Deleting", 1)
}

func holds(kind, reason, message string) string {
	return fmt.Sprintf(`conditions: [{type: %s, status: "True", reason: %s, message: %q}]`, kind, reason, message)
}

func (in input) setSays(kind, reason, message string) {
	in.find("ControlPlaneMachineSet", "cluster").status = holds(kind, reason, message)
}

func TestSetThatStopsOverAMissingNodeStillReplacesThatMaster(t *testing.T) {
	in := indexed("Active")
	in.drop("Node", "m1")
	in.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
	in.setSays("Error", "ContinuousErrors", `error checking machine readiness: failed to get Node "m1": Node "m1" not found`)
	in.doctor(t, "shop-1").has("will-be-replaced info shop-1: .*only after this deletion").lacks("control-plane-replacement", "Active", "would replace no")
	in.doctor(t).has("node-missing warning shop-1: .*machine replace shop-1").lacks("machine delete")

	in.setSays("Error", "ContinuousErrors", "could not determine machine index")
	in.doctor(t, "shop-1").has("control-plane-replacement warning shop-1: .*machine index").lacks("will-be-replaced", "Make the set Active", "from a copy")
}

func TestMasterWithoutANodeWhoseMemberWorksIsNotDown(t *testing.T) {
	in := indexed("Active")
	in.drop("Node", "m1")
	in.doctor(t, "shop-1").has("etcd-revision error shop-1: .*counts its member as healthy")
}

func TestFailedSuccessorHaltsItsSetUntilItIsDeleted(t *testing.T) {
	in := indexed("Active")
	in.find("Machine", "shop-1").deleted()
	in.successor(1).status = "phase: Failed, errorMessage: no capacity"
	in.drop("Node", "m9")
	in.setSays("Degraded", "FailedReplacement", "Observed 1 replacement machine(s) in error state")
	in.doctor(t).has("deletion-stuck warning shop-1: .*until shop-new-1, which has failed", "machine-failed .*machine delete shop-new-1").lacks("from a copy")
	in.doctor(t, "shop-new-1").lacks("control-plane-replacement")
}

func TestCountThatLagsARemovalLosesNoMajority(t *testing.T) {
	in := indexed("Inactive")
	in.drop("Machine", "shop-1")
	in.drop("Node", "m1")
	in.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
	in.doctor(t).has(`etcd-degraded warning .*2 of 3 members healthy \(down: m1\)`)
	in.voters(0, 2)
	in.doctor(t).has("etcd-degraded warning .*2 of 2 members healthy, and is meant to have 3")
}

func TestMemberThatHasNotStartedIsALearner(t *testing.T) {
	in := indexed("Active")
	in.drop("ConfigMap")
	in.find("Machine", "shop-0").deleted()
	in.successor(0)
	in.etcdSays(3, "3 of 4 members are available, NAME-PENDING-10.0.0.9 has not started")
	in.doctor(t, "shop-0").lacks("etcd-quorum error")
}

func TestMemberThatHasJustRecoveredIsNotDead(t *testing.T) {
	for degraded, dead := range map[string]bool{"True": true, "False": false} {
		in := indexed("Active")
		in.find("Etcd", "cluster").status = fmt.Sprintf(`conditions: [{type: EtcdMembersDegraded, status: %q, lastTransitionTime: "2020-01-01T00:00:00Z"},
{type: EtcdMembersAvailable, status: "True", message: "2 of 3 members are available, m1 is unhealthy"}]`, degraded)
		in.doctor(t).match(dead, []string{"etcd-degraded .*machine replace shop-1"})
	}
}

func TestDeadMembersRemovalGoesByTheRevisions(t *testing.T) {
	for name, c := range map[string]struct {
		revisions map[string]int
		stuck     bool
	}{
		"settled":          {map[string]int{"m0": 9, "m1": 9, "m2": 9}, false},
		"died in mid-roll": {map[string]int{"m0": 9, "m1": 8, "m2": 9}, true},
		"a new Node came":  {map[string]int{"m0": 9, "m1": 9, "m2": 9, "m9": 0}, true},
	} {
		t.Run(name, func(t *testing.T) {
			in := indexed("Active")
			in.unplug("m1")
			in.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
			in.revisions(c.revisions)
			in.doctor(t, "shop-1").match(c.stuck, []string{"etcd-revision error shop-1: .*revision 9.*member remove a1"})
			in.find("Machine", "shop-1").deleted()
			in.doctor(t).match(c.stuck, []string{"deletion-stuck warning shop-1: .*member remove a1"})
			in.drop("Machine", "shop-1")
			in.drop("Node", "m1")
			in.doctor(t).match(c.stuck, []string{"etcd-degraded warning .*member remove a1"})
		})
	}
}

func TestRolloutAfterAPromotionIsNoStall(t *testing.T) {
	in := indexed("Active")
	in.find("Machine", "shop-1").deleted()
	in.successor(1)
	in.voters(0, 1, 2, 9)
	in.etcdSays(3, "4 members are available")
	in.revisions(map[string]int{"m0": 9, "m1": 8, "m2": 8, "m9": 9})
	in.doctor(t).has("deletion-stuck info shop-1: .*revision 9").lacks("member remove", alarm)
}

func TestExcessUnderOnDeleteIsNormalWhileOneOfTheTwoIsDeleting(t *testing.T) {
	in := indexed("Active, strategy: {type: OnDelete}")
	in.successor(1)
	in.setSays("Degraded", "ExcessUpdatedReplicas", "Observed 1 updated machine(s) in excess for index 1")
	in.doctor(t).has("etcd-degraded warning cluster: .*in excess")
	in.find("Machine", "shop-1").deleted()
	in.doctor(t).lacks(alarm, "Create a successor")
}

func TestRollingUpdateHasOneSurge(t *testing.T) {
	for strategy, waits := range map[string]bool{"RollingUpdate": true, "OnDelete": false} {
		in := indexed("Active, strategy: {type: " + strategy + "}")
		in.successor(0).status = "phase: Provisioned"
		in.drop("Node", "m9")
		in.doctor(t, "shop-1").match(waits, []string{"control-plane-replacement error shop-1: .*shop-new-0"}).lacks("at once")
	}
}

func TestSuccessorThatNoBalancerWouldTakeIn(t *testing.T) {
	const userManaged = "loadBalancer: {type: UserManaged}"
	for _, c := range []struct{ spec, platform, severity string }{
		{"kind: IBMCloudMachineProviderSpec", "", "error"},
		{"kind: AWSMachineProviderConfig, loadBalancers: []", "", "error"},
		{"kind: AWSMachineProviderConfig, loadBalancers: [{name: api}]", "", ""},
		{"kind: PowerVSMachineProviderConfig", "", "error"},
		{"kind: PowerVSMachineProviderConfig, loadBalancers: [{name: api}]", "", ""},
		{"kind: GCPMachineProviderSpec", "", "warning"},
		{"kind: GCPMachineProviderSpec, targetPools: [api]", "", ""},
		{"kind: AzureMachineProviderSpec", "", ""},
		{"kind: VSphereMachineProviderSpec", "type: VSphere, vsphere: {" + userManaged + "}", "error"},
		{"kind: VSphereMachineProviderSpec", "type: VSphere, vsphere: {loadBalancer: {type: OpenShiftManagedDefault}}", ""},
		{"kind: OpenstackProviderSpec", "type: OpenStack, openstack: {" + userManaged + "}", "error"},
		{"kind: NutanixMachineProviderConfig", "type: Nutanix, nutanix: {" + userManaged + "}", "error"},
	} {
		spec := "providerSpec: {value: {" + c.spec + "}}"
		in := indexed("Active, template: {machines_v1beta1_machine_openshift_io: {spec: {" + spec + "}}}")
		in.find("Machine", "shop-1").spec, in.find("Node", "m1").spec = spec, ""
		also(&in.find("Infrastructure", "cluster").status, "platformStatus: {"+c.platform+"}")
		in.doctor(t, "shop-1").match(c.severity != "", []string{"api-load-balancer " + c.severity})
	}
}

func TestLastAPIServerOfOpenShift(t *testing.T) {
	in := indexed("Active")
	for _, node := range []string{"m0", "m1"} {
		in.app("openshift-kube-apiserver", "kube-apiserver-"+node, node).labels = `apiserver: "true"`
	}
	in.doctor(t, "shop-0").lacks("etcd-quorum error")
	in.find("Pod", "kube-apiserver-m1").status = "phase: Running"
	in.doctor(t, "shop-0").has("etcd-quorum error shop-0: .*last API server")
	in.doctor(t, "shop-1").lacks("etcd-quorum error")
}

// reported is a KubeadmControlPlane of this size that calls every component healthy, but for these.
func reported(size int, failing map[string]string) *input {
	in := stackedKubeadm(size)
	for i := range size {
		m := in.find("Machine", fmt.Sprint("m", i))
		var conditions []string
		for _, kind := range []string{"APIServerPod", "ControllerManagerPod", "SchedulerPod", "EtcdPod", "EtcdMember"} {
			message, fails := failing[m.name+" "+kind]
			conditions = append(conditions, fmt.Sprintf(`{type: %sHealthy, status: %q, message: %q}`, kind, map[bool]string{true: "False", false: "True"}[fails], message))
		}
		also(&m.status, "conditions: ["+strings.Join(conditions, ", ")+"]")
	}
	return in
}

func TestKubeadmSuccessorIsPromisedOnlyIfItsPreconditionsHold(t *testing.T) {
	const promise, refusal = "will-be-replaced info m0", "control-plane-replacement error m0: .*"
	reported(3, nil).doctor(t, "m0").has(promise).lacks(alarm)
	reported(3, map[string]string{"m0 SchedulerPod": "CrashLoopBackOff"}).doctor(t, "m0").has(promise)
	reported(3, map[string]string{"m2 SchedulerPod": "CrashLoopBackOff"}).doctor(t, "m0").has(refusal + "m2 has SchedulerPodHealthy False").lacks(promise)
	stackedKubeadm(3).doctor(t, "m0").has("control-plane-replacement unknown m0").lacks(promise)

	twoDown := reported(5, map[string]string{"m3 EtcdPod": "", "m4 EtcdPod": ""})
	twoDown.doctor(t, "m3").has("control-plane-replacement warning m3: .*m4")
	twoDown.doctor(t, "m3", "m4").lacks("control-plane-replacement")

	in := reported(3, nil)
	plane := in.find("KubeadmControlPlane", "plane")
	also(&plane.spec, "version: v1.33.0")
	also(&in.find("Cluster", "edge").spec, "topology: {version: v1.35.0}")
	in.doctor(t, "m0").has(refusal + "v1.35.0").lacks(promise)
	in.find("Cluster", "edge").annotations = "topology.internal.cluster.x-k8s.io/upgrade-step: v1.33.0"
	in.doctor(t, "m0").has(promise)
	plane.status = `conditions: [{type: ScalingUp, status: "False", message: Scaling up would be blocked because AWSMachineTemplate does not exist}]`
	in.doctor(t, "m0").has(refusal + "AWSMachineTemplate").lacks(promise)
}

func TestLastAPIServerOfKubeadm(t *testing.T) {
	in := reported(3, map[string]string{"m1 APIServerPod": "", "m2 APIServerPod": ""})
	in.doctor(t, "m0").has("etcd-quorum error m0: .*last API server")
	in.doctor(t, "m1").lacks("etcd-quorum error")
}

func TestMachineThatEtcdHasNotAdmittedIsNoVoter(t *testing.T) {
	for message, votes := range map[string]bool{
		"Missing etcd member":                            false,
		"Etcd doesn't have an etcd member for Node m3":   false,
		"the etcd member on m3 (m3) is not included":     false,
		"Waiting for learner etcd member to be promoted": false,
		"Etcd member reports alarms: NOSPACE":            true,
	} {
		in := reported(4, map[string]string{"m0 EtcdPod": "", "m3 EtcdMember": message})
		in.find("KubeadmControlPlane", "plane").spec = "replicas: 3"
		in.doctor(t, "m0").match(votes, []string{"etcd-quorum error"}).lacks("control-plane-replacement")
	}
}

// joined has shop-1 deleting, and its successor among four voters.
func joined(count string) *input {
	in := indexed("Active")
	in.find("Machine", "shop-1").deleted()
	in.successor(1)
	in.voters(0, 1, 2, 9)
	in.etcdSays(3, count)
	return in
}

func TestSuccessorThatDiesIsTheOneToGo(t *testing.T) {
	in := joined("3 of 4 members are available, m9 is unhealthy")
	in.unplug("m9")
	in.revisions(map[string]int{"m0": 9, "m1": 9, "m2": 9, "m9": 9})
	in.doctor(t).has("etcd-degraded warning .*machine delete shop-new-1").lacks("member remove", "backup")
	in.doctor(t, "shop-new-1").lacks("etcd-quorum error")
}

func TestLearnerThatHasDiedIsRemovedByHand(t *testing.T) {
	in := indexed("Active")
	in.successor(1).deleted()
	in.etcdSays(3, "3 of 4 members are available, m9 is unhealthy")
	in.revisions(map[string]int{"m0": 9, "m1": 9, "m2": 9, "m9": 0})
	in.doctor(t).has("deletion-stuck warning shop-new-1: .*member remove .*10.0.0.9:2380")
}

func TestSuccessorOutsideEtcdHidesNoDeadlockAndRunsNoCommand(t *testing.T) {
	for _, ready := range []bool{true, false} {
		in := indexed("Active")
		in.find("Machine", "shop-1").deleted()
		in.successor(1).name = "a-1"
		in.unplug("m1")
		if !ready {
			in.unplug("m9")
		}
		in.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
		in.revisions(map[string]int{"m0": 9, "m1": 8, "m2": 9, "m9": 0})
		in.doctor(t).has("deletion-stuck warning shop-1: .*etcd-m0 .*member remove a1", `\(down: m1\)`)
	}
}

func TestMasterWhoseMemberWasRemovedByHandMayGo(t *testing.T) {
	in := indexed("Active")
	in.voters(0, 2)
	in.etcdSays(3, "2 members are available")
	in.doctor(t, "shop-1").lacks(`^\S+ error`)
	in.doctor(t, "shop-0").has("etcd-quorum error")
}

func TestNodeNameIsNotTakenForAMemberID(t *testing.T) {
	in := indexed("Active")
	in.unplug("m1")
	in.etcdSays(3, "2 of 3 members are available, m1 is unhealthy")
	in.revisions(map[string]int{"m0": 9, "m1": 8, "m2": 9})
	in.find("ConfigMap", "etcd-endpoints").data = "m0: 10.0.0.0, m1: 10.0.0.1, m2: 10.0.0.2"
	in.doctor(t).has("member list").lacks("member remove m1")
}

func TestSurgeOfAnEarlierTargetHoldsNoLaterOne(t *testing.T) {
	in := joined("4 members are available")
	in.doctor(t, "shop-2").has("control-plane-replacement error shop-2")
	in.doctor(t, "shop-1", "shop-2").lacks("control-plane-replacement")
}
