package contract

import (
	"cmp"
	"fmt"
	"time"

	"github.com/google/uuid"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

// traits are how a cloud appears in each API. Each spec is a part of a YAML map, and takes the place where a verb asks for it.
type traits struct {
	places                 []string
	platform, providerSpec string
	// kind starts the names of Cluster API's kinds.
	kind, clusterSpec, machineSpec string
}

var traitsOf = map[string]traits{
	"aws": {
		places: cloudsim.EC2Zones, kind: "AWS", clusterSpec: "region: us-east-2",
		platform: "type: AWS, aws: {region: us-east-2}", providerSpec: "kind: AWSMachineProviderConfig, placement: {availabilityZone: %s}",
	},
	"azure": {
		places: cloudsim.AzureGroups, kind: "Azure", clusterSpec: "resourceGroup: shop-RG, subscriptionID: " + cloudsim.AzureSubscription,
		platform: "type: Azure, azure: {resourceGroupName: shop-RG}", providerSpec: "kind: AzureMachineProviderSpec, resourceGroup: %s",
	},
	"gcp": {
		places: cloudsim.GCEZones, kind: "GCP", clusterSpec: "project: " + cloudsim.GCEProject,
		platform: "type: GCP, gcp: {region: us-east1, projectID: " + cloudsim.GCEProject + "}", providerSpec: "kind: GCPMachineProviderSpec, zone: %s",
	},
	"openstack": {
		places: []string{"nova", "nova", "nova"}, kind: "OpenStack", machineSpec: "identityRef: {cloudName: shiftstack}",
		platform: "type: OpenStack", providerSpec: "kind: OpenstackProviderSpec, cloudName: shiftstack, availabilityZone: %s",
	},
	"vsphere": {
		places: cloudsim.VCenterFolders, kind: "VSphere", clusterSpec: "server: 127.0.0.1", machineSpec: "server: 127.0.0.1, datacenter: DC0",
		platform: "type: VSphere", providerSpec: "kind: VSphereMachineProviderSpec, workspace: {server: 127.0.0.1, datacenter: DC0, datastore: /DC0/datastore/LocalDS_0, folder: %s}",
	},
}

const (
	capi  = "cluster.x-k8s.io/v1beta2"
	infra = "infrastructure.cluster.x-k8s.io"
)

func (w *world) traits() traits { return traitsOf[w.name] }

// install makes the cluster's own objects, and one set.
func (w *world) install() {
	if !w.clusterAPI {
		w.infrastructure("")
		w.addSet(w.set, cloudsim.Home)
		return
	}
	w.addCluster(w.namespace, "controlplane.cluster.x-k8s.io", "KubeadmControlPlane")
	w.infraCluster(w.traits().clusterSpec)
	w.etcdIsHealthy("True")
	w.api.put(`{apiVersion: %s, kind: MachineSet, metadata: {namespace: %s, name: %s, uid: set, labels: {cluster.x-k8s.io/cluster-name: %s}}, spec: {clusterName: %[4]s}}`,
		capi, w.namespace, w.set, w.cluster)
}

func (w *world) infrastructure(spec string) {
	w.api.put(`{apiVersion: config.openshift.io/v1, kind: Infrastructure, metadata: {name: cluster}, spec: {%s}, status: {infrastructureName: %s, platformStatus: {%s}}}`,
		spec, w.cluster, w.traits().platform)
}

func (w *world) providerSpec(place cloudsim.Place) string {
	return fmt.Sprintf("providerSpec: {value: {"+w.traits().providerSpec+"}}", w.traits().places[place])
}

func (w *world) addSet(name string, place cloudsim.Place) {
	w.api.put(`{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, metadata: {namespace: %s, name: %s, uid: %[2]s}, spec: {template: {spec: {%s}}}}`,
		w.namespace, name, w.providerSpec(place))
}

func (w *world) addCluster(namespace, planeGroup, planeKind string) {
	w.api.put(`{apiVersion: %s, kind: Cluster, metadata: {namespace: %s, name: %s, uid: uid-%[2]s},
spec: {paused: %[8]t, controlPlaneEndpoint: {host: %[9]s, port: %[10]s},
infrastructureRef: {apiGroup: %[4]s, kind: %[5]sCluster, name: %[3]s}, controlPlaneRef: {apiGroup: %[6]s, kind: %[7]s, name: %[3]s-plane}}}`,
		capi, namespace, w.cluster, infra, w.traits().kind, planeGroup, planeKind, w.paused, w.endpoint.Hostname(), w.endpoint.Port())
}

func (w *world) infraCluster(spec string) {
	w.api.put(`{apiVersion: %s/v1beta1, kind: %sCluster, metadata: {namespace: %s, name: %s}, spec: {%s}}`, infra, w.traits().kind, w.namespace, w.cluster, spec)
}

// etcdIsHealthy is KubeadmControlPlane's word, for a cluster with one control-plane Machine.
func (w *world) etcdIsHealthy(status string) {
	w.api.put(`{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, metadata: {namespace: %s, name: %s-plane},
spec: {replicas: 1}, status: {replicas: 1, conditions: [{type: EtcdClusterHealthy, status: %q}]}}`, w.namespace, w.cluster, status)
}

// voters is the word of OpenShift's etcd operator.
func (w *world) voters(addresses ...string) {
	w.api.put(`{apiVersion: operator.openshift.io/v1, kind: Etcd, metadata: {name: cluster},
status: {conditions: [{type: EtcdMembersAvailable, status: "True", message: %d members are available}]}}`, len(addresses))
	data := ""
	for i, address := range addresses {
		data += fmt.Sprintf("member%d: %s, ", i, address)
	}
	w.api.put(`{apiVersion: v1, kind: ConfigMap, metadata: {namespace: openshift-etcd, name: etcd-endpoints}, data: {%s}}`, data)
}

// machine is a Machine to make. Without a providerID it is still provisioning.
type machine struct {
	name, providerID, node string
	place                  cloudsim.Place
	controlPlane           bool
	created                time.Time
	uid                    string
	// namespace and spec, a part of the InfraMachine's, are for Cluster API.
	namespace, spec string
}

func (w *world) addMachine(m machine) {
	m.namespace = cmp.Or(m.namespace, w.namespace)
	created := cmp.Or(m.created, longAgo).UTC().Format(time.RFC3339)
	metadata := fmt.Sprintf("namespace: %s, name: %s, uid: %s, creationTimestamp: %q", m.namespace, m.name, cmp.Or(m.uid, uuid.NewString()), created)
	status := ""
	if m.node != "" {
		status = "phase: Running, nodeRef: {name: " + m.node + "}"
	}
	if w.clusterAPI {
		w.addClusterAPIMachine(m, metadata, status)
		return
	}
	role := map[bool]string{true: "master", false: "worker"}[m.controlPlane]
	w.api.put(`{apiVersion: machine.openshift.io/v1beta1, kind: Machine, status: {%s}, spec: {providerID: %q, %s},
metadata: {%s, labels: {machine.openshift.io/cluster-api-cluster: %s, machine.openshift.io/cluster-api-machine-role: %s}}}`,
		status, m.providerID, w.providerSpec(m.place), metadata, w.cluster, role)
}

func (w *world) addClusterAPIMachine(m machine, metadata, status string) {
	labels := "cluster.x-k8s.io/cluster-name: " + w.cluster
	if m.controlPlane {
		labels += `, cluster.x-k8s.io/control-plane: ""`
		metadata += ", ownerReferences: [{apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlane, name: " + w.cluster + "-plane, controller: true}]"
	}
	w.api.put(`{apiVersion: %s, kind: Machine, metadata: {%s, labels: {%s}}, status: {%s},
spec: {clusterName: %s, providerID: %q, infrastructureRef: {apiGroup: %s, kind: %sMachine, name: %s}}}`,
		capi, metadata, labels, status, w.cluster, m.providerID, infra, w.traits().kind, m.name)
	w.api.put(`{apiVersion: %s/v1beta1, kind: %sMachine, metadata: {namespace: %s, name: %s}, spec: {%s}}`,
		infra, w.traits().kind, m.namespace, m.name, cmp.Or(m.spec, w.traits().machineSpec))
}

// addVSphereVM says where Cluster API has put a Machine's VM. Its UID is the VM's instance UUID.
func (w *world) addVSphereVM(machine, name, uid, server string) {
	w.api.put(`{apiVersion: %s/v1beta1, kind: VSphereVM, spec: {server: %s, datacenter: DC0},
metadata: {namespace: %s, name: %s, uid: %s, ownerReferences: [{kind: VSphereMachine, name: %s}]}}`, infra, server, w.namespace, name, uid, machine)
}

// addNode has the instance's name. ready is the status of that condition, and machine the one that it names, if any.
func (w *world) addNode(vm cloudsim.VM, ready, machine string) {
	annotations, labels := "", "kubernetes.io/hostname: "+vm.Name
	if machine != "" {
		annotations = "machine.openshift.io/machine: " + w.namespace + "/" + machine
	}
	if machine != "" && w.clusterAPI {
		annotations = "cluster.x-k8s.io/machine: " + machine + ", cluster.x-k8s.io/cluster-name: " + w.cluster + ", cluster.x-k8s.io/cluster-namespace: " + w.namespace
	}
	if vm.ControlPlane {
		labels += `, node-role.kubernetes.io/control-plane: ""`
	}
	w.api.put(`{apiVersion: v1, kind: Node, metadata: {name: %s, uid: %[1]s, creationTimestamp: %q, annotations: {%s}, labels: {%s}}, spec: {providerID: %q},
status: {conditions: [{type: Ready, status: %q}], addresses: [{type: InternalIP, address: %q}], allocatable: {pods: "100"}}}`,
		vm.Name, vm.Created.UTC().Format(time.RFC3339), annotations, labels, vm.ProviderID, ready, cmp.Or(vm.Address, "10.0.9.9"))
}
