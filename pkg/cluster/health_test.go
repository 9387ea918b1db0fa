package cluster_test

import (
	"strings"
	"testing"
)

func TestSickClusterIsNotCalledHealthy(t *testing.T) {
	in := openShift(3)
	in.doctor(t).lacks(alarm)
	in.unplug("m2")
	in.unplug("w0")
	in.etcdSays(3, "2 of 3 members are available, m2 is unhealthy")
	in.find("Machine", "w0").annotations = mapi + "/instance-state: stopped"
	in.doctor(t).has("^node-unhealthy warning w0: .*instance is stopped", "^etcd-degraded warning cluster: .*2 of 3",
		"^set-short warning workers: .*w0 is not ready")
}

func TestFailingControlPlaneSetIsQuoted(t *testing.T) {
	in := openShift(3)
	in.add(object{
		apiVersion: mapi + "/v1", kind: "ControlPlaneMachineSet", namespace: home, name: "cluster", spec: "state: Active",
		status: `conditions: [{type: Degraded, status: "False"}, {type: Error, status: "True", message: no index}]`,
	})
	in.doctor(t, "m1").has("^etcd-degraded warning cluster: .*no index", "^control-plane-replacement error m1: .*no index")
}

func TestProvidersAreQuotedWhereverTheySpeak(t *testing.T) {
	for says, status := range map[string]string{
		"InstanceExists: expired":    `conditions: [{type: InstanceExists, status: Unknown, reason: ErrorCheckingProvider, message: expired}]`,
		"providerStatus: over quota": `providerStatus: {conditions: [{type: MachineCreation, reason: MachineCreationFailed, message: over quota}]}`,
	} {
		in := openShift(3)
		in.find("Machine", "w0").status = status
		in.doctor(t).has("^provider-error warning w0: .*" + says)
	}
	for kind, says := range map[string]string{"Machine": "InfrastructureReady: over quota", "AWSMachine": "AWSMachine w2: over quota"} {
		in := kubeadm()
		m := in.capiMachine("w2", "")
		m.spec, _, _ = strings.Cut(m.spec, ", providerID")
		in.find("AWSMachine", "w2").spec = ""
		in.find(kind, "w2").status = `conditions: [{type: InfrastructureReady, status: "False", reason: Failed, message: over quota}]`
		in.doctor(t).has("^provider-error warning w2: .*"+says, "^no-node warning w2: .*no instance").lacks("^no-node.*certificate")
	}
}

func TestFailureWithoutAMessageIsNoFailureToJoin(t *testing.T) {
	in := openShift(3)
	in.find("Machine", "w0").status = "phase: Failed"
	in.doctor(t).has("^machine-failed warning w0").lacks("^no-node")
}

func TestClusterAPIHealthChecksOfBothVersions(t *testing.T) {
	for says, spec := range map[string]string{
		"should be remediating": `checks: {unhealthyNodeConditions: [{type: Ready, status: Unknown, timeoutSeconds: 300}]}`,
		"maxUnhealthy is 0":     `maxUnhealthy: 0, unhealthyConditions: [{type: Ready, status: Unknown, timeout: 5m}]`,
		"only once 2":           `unhealthyRange: "[2-3]", unhealthyConditions: [{type: Ready, status: Unknown, timeout: 5m}]`,
	} {
		in := kubeadm()
		in.unplug("w0")
		in.add(object{apiVersion: capi, kind: "MachineHealthCheck", namespace: fleet, name: "check", spec: "clusterName: edge, " + spec})
		in.doctor(t).has("^node-unhealthy warning w0: .*" + says)
	}
}

func TestOperatorThatCannotCountIsNoEvidence(t *testing.T) {
	in := openShift(3)
	etcd := in.find("Etcd", "cluster")
	etcd.status = strings.Replace(etcd.status, "[", `[{type: EtcdMembersControllerDegraded, status: "True", message: no client}, `, 1)
	in.doctor(t, "m1").has("^etcd-degraded unknown .*no client", "^etcd-quorum unknown")
	etcd.status = ""
	in.doctor(t).has("^etcd-degraded unknown .*no count")
}

func TestInstanceThatIsStartingIsNoProviderError(t *testing.T) {
	in := kubeadm()
	in.find("AWSMachine", "w0").status = `conditions: [{type: InstanceReady, status: "False", reason: InstanceNotReady, severity: Warning}]`
	in.doctor(t).lacks("^provider-error warning")
}
