package cluster_test

import "fmt"

const (
	capi      = "cluster.x-k8s.io/v1beta2"
	infraAPI  = "infrastructure.cluster.x-k8s.io"
	planesAPI = "controlplane.cluster.x-k8s.io"
	fleet     = "fleet"
)

// clusterAPI is a healthy cluster with a control plane of this kind but no Machines in it, and workers w0 and w1 in a deployment.
func clusterAPI(planeGroup, planeKind string) *input {
	in := &input{}
	in.add(object{apiVersion: capi, kind: "Cluster", namespace: fleet, name: "edge", spec: fmt.Sprintf(
		"controlPlaneRef: {apiGroup: %s, kind: %s, name: plane}, infrastructureRef: {apiGroup: %s, kind: AWSCluster, name: edge}", planeGroup,
		planeKind, infraAPI)})
	in.add(object{apiVersion: planeGroup + "/v1beta2", kind: planeKind, namespace: fleet, name: "plane"})
	in.add(object{apiVersion: infraAPI + "/v1beta2", kind: "AWSCluster", namespace: fleet, name: "edge"})
	deployment := in.add(object{apiVersion: capi, kind: "MachineDeployment", namespace: fleet, name: "pool", spec: "clusterName: edge, replicas: 2"})
	set := in.add(object{apiVersion: capi, kind: "MachineSet", namespace: fleet, name: "workers", spec: "clusterName: edge, replicas: 2"}).
		ownedBy(deployment)
	in.capiMachine("w0", "worker").ownedBy(set)
	in.capiMachine("w1", "worker").ownedBy(set)
	in.app("capi-system", "capi", "management").labels = "cluster.x-k8s.io/provider: cluster-api"
	in.app("kube-system", "dns", "w1")
	return in
}

func kubeadm() *input { return clusterAPI(planesAPI, "KubeadmControlPlane") }

// capiMachine has a Node of this role, or with "" none.
func (in *input) capiMachine(name, role string) *object {
	providerID := "providerID: aws:///us-east-2a/i-" + name
	in.add(object{apiVersion: infraAPI + "/v1beta2", kind: "AWSMachine", namespace: fleet, name: name, metadata: "finalizers: [awsmachine]",
		spec: providerID})
	m := in.add(object{
		apiVersion: capi, kind: "Machine", namespace: fleet, name: name, metadata: "finalizers: [machine.cluster.x-k8s.io]",
		status: "phase: Provisioned",
		spec:   fmt.Sprintf("clusterName: edge, infrastructureRef: {apiGroup: %s, kind: AWSMachine, name: %s}, %s", infraAPI, name, providerID),
	})
	if role != "" {
		in.node(name, role)
		m.status = "phase: Running, nodeRef: {name: " + name + "}"
	}
	return m
}
