// Package distribution knows, for each kind of control plane, which Machines hold etcd and what becomes of a deleted one.
package distribution

import "slices"

// Plane is one provider of control planes.
type Plane struct {
	// Kinds are those of the objects that own its Machines, or that a Cluster names as its control plane.
	Kinds []string
	// Hosted is true where the control plane runs on no Machine of the cluster.
	Hosted bool
	// EtcdLabel and APILabel mark the Machines of each role, where the two can be apart.
	EtcdLabel, APILabel string
	// Datastore is the field of its object that is set where the data lives outside its Machines.
	Datastore []string
	// Hook is the one that takes a member out of etcd.
	Hook string
	// LeavesFirst is true where that hook does so on any deletion, so that the member's vote is not needed afterwards.
	LeavesFirst bool
	// Nodeless is true where its Machines need not run a kubelet.
	Nodeless bool
	// WantsHealthyPeers is true where it adds a Machine only while it calls every component of the others healthy.
	WantsHealthyPeers bool
	// Backup is the command that saves etcd's data, on a host of the control plane.
	Backup string
}

// OpenShift's hook lifts once a successor votes, or the member is unhealthy. A ControlPlaneMachineSet replaces masters, and nothing an arbiter.
var OpenShift = &Plane{Kinds: []string{"ControlPlaneMachineSet"}, Hook: "EtcdQuorumOperator"}

// Kubeadm runs etcd as static pods, unless it is external.
var Kubeadm = &Plane{
	Kinds: []string{"KubeadmControlPlane"}, Hook: "kcp-cleanup", LeavesFirst: true, WantsHealthyPeers: true,
	Datastore: []string{"kubeadmConfigSpec", "clusterConfiguration", "etcd", "external"},
}

// Etcdadm keeps an external etcd, as in EKS Anywhere, beside a KubeadmControlPlane.
var Etcdadm = &Plane{Kinds: []string{"EtcdadmCluster"}, EtcdLabel: "cluster.x-k8s.io/etcd-cluster", Nodeless: true}

// HyperShift also runs one Machine controller for each hosted cluster.
var HyperShift = &Plane{Kinds: []string{"HostedControlPlane"}, Hosted: true}

// In each row, whatever owns a Machine replaces it.
var table = []*Plane{
	OpenShift,
	Kubeadm,
	Etcdadm,
	{
		Kinds: []string{"RKE2ControlPlane"}, Hook: "rke2-cleanup", LeavesFirst: true, Backup: "rke2 etcd-snapshot save",
		Datastore: []string{"serverConfig", "externalDatastoreSecret"},
	},
	{
		Kinds: []string{"RKEControlPlane"}, Hook: "rke-bootstrap-cleanup", LeavesFirst: true,
		EtcdLabel: "rke.cattle.io/etcd-role", APILabel: "rke.cattle.io/control-plane-role",
	},
	// Its kine storage may be a file on the Machine, so it does not count as a datastore elsewhere.
	{Kinds: []string{"K0sControlPlane"}, Hook: "kcp-cleanup", LeavesFirst: true, Nodeless: true, Backup: "k0s backup --save-path=."},
	// k3s sets its hook, which has no name of its own, only when it scales down or remediates.
	{Kinds: []string{"KThreesControlPlane"}, Hook: "pre-terminate.delete.hook.machine.cluster.x-k8s.io", Backup: "k3s etcd-snapshot save"},
	{Kinds: []string{"TalosControlPlane"}},
	HyperShift,
	{Hosted: true, Kinds: []string{
		"KamajiControlPlane", "K0smotronControlPlane", "AWSManagedControlPlane", "ROSAControlPlane", "AzureManagedControlPlane",
		"AzureASOManagedControlPlane", "GCPManagedControlPlane", "OCIManagedControlPlane", "ScalewayManagedControlPlane",
	}},
}

func find(wanted func(*Plane) bool) *Plane {
	if i := slices.IndexFunc(table, wanted); i >= 0 {
		return table[i]
	}
	return nil
}

// OfKind is nil for a kind that is not known.
func OfKind(kind string) *Plane {
	return find(func(p *Plane) bool { return slices.Contains(p.Kinds, kind) })
}

// OfLabels returns the provider that has given a Machine a role, or nil.
func OfLabels(labels map[string]string) *Plane {
	return find(func(p *Plane) bool { return HasRole(labels, p.EtcdLabel) || HasRole(labels, p.APILabel) })
}

// RoleLabels are all the labels that give a Machine a role.
func RoleLabels() []string {
	var keys []string
	for _, p := range table {
		keys = append(keys, p.EtcdLabel, p.APILabel)
	}
	return slices.DeleteFunc(keys, func(key string) bool { return key == "" })
}

// HasRole is true if a role's label is there, and not switched off.
func HasRole(labels map[string]string, key string) bool {
	value, present := labels[key]
	return present && value != "false"
}

// GuardsEtcd is true of the hooks by which some provider takes a member out of etcd.
func GuardsEtcd(hook string) bool {
	return hook != "" && find(func(p *Plane) bool { return p.Hook == hook }) != nil
}
