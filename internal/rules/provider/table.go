package provider

import "regexp"

// The providers that the plugin can ask itself.
const (
	AWS       = "aws"
	Azure     = "azure"
	GCP       = "gcp"
	OpenStack = "openstack"
	VSphere   = "vsphere"
)

// BareMetal is the provider whose instances are BareMetalHosts.
const BareMetal = "baremetal"

// Metal3 is Cluster API's provider for the same hosts.
const Metal3 = "metal3"

// row is all that the plugin knows of one provider.
//
// Values are named. They come from the named groups of providerID, else from the first of a name's paths that is set.
// A path begins with spec or status, or with one of the other Clues: platform, cluster or vm.
// "id", "region", "zone" and "state" have fields of their own; the rest are the record's scope.
// Templates may also use {name}, {cluster}, {namespace} and {recorded}, a time in UTC. Of each list of commands,
// the first whose values are all known is used.
type row struct {
	name string
	// kinds are the providerSpec and InfraMachine kinds, and Infrastructure's platform type.
	kinds           []string
	providerID      *regexp.Regexp
	paths           map[string][]string
	tags            map[string]string
	inspect, delete []string
	// console prints what the instance has written while it booted.
	console []string
	// leaks is what else outlives an instance, and clusterAPILeaks what more does on that API.
	leaks, clusterAPILeaks string
	// locators are the values by which the controller looks an instance up, and which it takes from the spec.
	locators []string
	// qualifiers are the values within which an ID is unique, where it is not unique everywhere.
	qualifiers []string
	// regionOfZone finds the region at the start of a zone's name.
	regionOfZone *regexp.Regexp
	// reusesIDs is true where an instance's ID is its name, which the next one may get.
	reusesIDs bool
	// static are the paths that give an instance a fixed address. They reach into lists.
	static []string
	// balancers is the field of a master's spec without which its provider enters it in no load balancer of the API.
	balancers string
	// balancersOptional is true where a private cluster has none; neverBalances, where the provider has no code for that.
	balancersOptional, neverBalances bool
	// progress matches deletion errors that only mean "not yet".
	progress *regexp.Regexp
	// destroysDisks is true where destroying the VM deletes the volumes attached to it.
	destroysDisks bool
	awaitsVolumes bool
}

var table = []row{
	{
		name:       AWS,
		kinds:      []string{"AWSMachineProviderConfig", "AWSMachine", "AWS"},
		providerID: regexp.MustCompile(`^aws://[^/]*/(?:(?P<zone>[^/]*)/)?(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"status.instanceId", "spec.instanceID"}, "state": {"status.instanceState"},
			"region": {"spec.placement.region", "platform.aws.region", "cluster.region"}, "zone": {"spec.placement.availabilityZone"},
			"eksCluster": {"cluster.eksClusterName"},
		},
		balancers:    "loadBalancers",
		regionOfZone: regexp.MustCompile(`^[a-z]+(?:-[a-z]+)+-\d+`),
		locators:     []string{"region"},
		tags:         map[string]string{"kubernetes.io/cluster/{cluster}": "owned", "Name": "{name}"},
		inspect: []string{
			"aws ec2 describe-instances --region {region} --instance-ids {id}",
			"aws ec2 describe-instances --region {region} --filters Name=tag:Name,Values={name} " +
				"Name=tag:kubernetes.io/cluster/{cluster},Values=owned",
			"aws ec2 describe-instances --region {region} --filters Name=tag:Name,Values={name}",
		},
		console:         []string{"aws ec2 get-console-output --region {region} --instance-id {id} --output text"},
		delete:          []string{"aws ec2 terminate-instances --region {region} --instance-ids {id}"},
		leaks:           "IP targets in load balancers, and a dedicated host if one was allocated",
		clusterAPILeaks: "an Elastic IP, if it took one from a pool",
	},
	{
		name:  Azure,
		kinds: []string{"AzureMachineProviderSpec", "AzureMachine", "Azure"},
		providerID: regexp.MustCompile(`(?i)^azure://(?P<id>/subscriptions/(?P<subscription>[^/]+)` +
			`/resourceGroups/(?P<resourceGroup>[^/]+)/providers/.+)$`),
		paths: map[string][]string{
			"id": {"status.vmId"}, "state": {"status.vmState"}, "region": {"spec.location", "cluster.location"}, "zone": {"spec.zone"},
			"subscription":  {"cluster.subscriptionID"},
			"resourceGroup": {"spec.resourceGroup", "platform.azure.resourceGroupName", "cluster.resourceGroup"},
			"environment":   {"platform.azure.cloudName", "cluster.azureEnvironment"},
			"dataDisks":     {"spec.dataDisks.nameSuffix"},
		},
		reusesIDs: true,
		locators:  []string{"resourceGroup"},
		tags:      map[string]string{"kubernetes.io_cluster.{cluster}": "owned"},
		inspect:   []string{"az vm show --ids {id}", "az vm show -g {resourceGroup} -n {name}"},
		console:   []string{"az vm boot-diagnostics get-boot-log --ids {id}"},
		delete:    []string{azureIsNoNamesake + " && az vm delete --ids {id}"},
		leaks:     "disk {name}_OSDisk, data disks {name}_*, NIC {name}-nic, a public IP, and the availability set",
		// The provider does not wait for the VM to go before it tries the disk and the NIC.
		progress: regexp.MustCompile(`asynchronous operation has not completed|is (being )?attached to VM|NicInUse|NicReservedForAnotherVm`),
	},
	{
		name:       GCP,
		kinds:      []string{"GCPMachineProviderSpec", "GCPMachine", "GCP"},
		providerID: regexp.MustCompile(`^gce://(?P<project>[^/]+)/(?P<zone>[^/]+)/(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"status.instanceId"}, "state": {"status.instanceState"}, "zone": {"spec.zone"},
			"region":  {"spec.region", "platform.gcp.region", "cluster.region"},
			"project": {"spec.projectID", "platform.gcp.projectID", "cluster.project"},
		},
		qualifiers:        []string{"project", "zone"},
		balancers:         "targetPools",
		balancersOptional: true,
		regionOfZone:      regexp.MustCompile(`^[a-z]+-[a-z]+\d+`),
		reusesIDs:         true,
		locators:          []string{"project", "zone"},
		tags:              map[string]string{"kubernetes-io-cluster-{cluster}": "owned"},
		inspect: []string{
			"gcloud compute instances describe {id} --project {project} --zone {zone}",
			"gcloud compute instances list --project {project} --filter name=({name})",
		},
		console: []string{"gcloud compute instances get-serial-port-output {id} --project {project} --zone {zone}"},
		delete:  []string{gcpIsNoNamesake + " && gcloud compute instances delete {id} --project {project} --zone {zone}"},
		leaks:   "disks without autoDelete, and its place in target pools and instance groups",
	},
	{
		name:       VSphere,
		kinds:      []string{"VSphereMachineProviderSpec", "VSphereMachine", "VSphere"},
		providerID: regexp.MustCompile(`^vsphere://(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"status.instanceId", "vm.spec.biosUUID"}, "state": {"status.instanceState"}, "instanceUUID": {"vm.metadata.uid"},
			"server":     {"vm.spec.server", "spec.workspace.server", "spec.server", "cluster.server"},
			"datacenter": {"vm.spec.datacenter", "spec.workspace.datacenter", "spec.datacenter"},
			"datastore":  {"vm.spec.datastore", "spec.workspace.datastore", "spec.datastore"},
			"folder":     {"vm.spec.folder", "spec.workspace.folder", "spec.folder"},
		},
		tags: map[string]string{"{cluster}": ""},
		// The server is left to GOVC_URL, since a forged record's would get the password.
		inspect: []string{"govc vm.info -dc {datacenter} -vm.uuid {id}", "govc vm.info -vm.uuid {id}", "govc vm.info -dc {datacenter} {name}"},
		console: []string{"govc vm.console -capture console.png -vm.uuid {id}"},
		delete:  []string{govcDelete("-dc {datacenter} -vm.uuid {id}"), govcDelete("-vm.uuid {id}")},
		leaks: `its IPAddressClaim, its VM group membership and, once detached, its own disk, which "orphans verify" finds. ` +
			"Never leave out the detach: vm.destroy deletes every attached disk without asking",
		progress:      regexp.MustCompile(`is in progress|vm in progress|has not finished|disks were detached`),
		static:        []string{"spec.network.devices.ipAddrs", "spec.network.devices.addressesFromPools"},
		destroysDisks: true,
		awaitsVolumes: true,
	},
	{
		name:       OpenStack,
		kinds:      []string{"OpenstackProviderSpec", "OpenStackMachine", "OpenStack"},
		providerID: regexp.MustCompile(`^openstack://(?P<region>[^/]*)/(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"annotation.openstack-resourceId", "status.instanceID"}, "zone": {"spec.availabilityZone"},
			"cloud": {"spec.cloudName", "spec.identityRef.cloudName", "platform.openstack.cloudName"},
		},
		tags: map[string]string{"cluster-api-provider-openstack": "", "{namespace}-{cluster}": ""},
		inspect: []string{
			"openstack --os-cloud {cloud} server show {id}", "openstack server show {id}",
			"openstack --os-cloud {cloud} server list --name ^{name}$", "openstack server list --name ^{name}$",
		},
		console: []string{
			"openstack --os-cloud {cloud} console log show {id}", "openstack console log show {id}", "openstack console log show {name}",
		},
		delete: []string{"openstack --os-cloud {cloud} server delete {id}", "openstack server delete {id}"},
		static: []string{"spec.floatingIP", "spec.networks.fixedIp", "spec.ports.fixedIPs.ipAddress", "spec.ports.macAddress"},
		leaks:  "ports, trunks, and volume {name}-root",
	},
	{
		name:       BareMetal,
		kinds:      []string{"BareMetalMachineProviderSpec", "BareMetal"},
		providerID: regexp.MustCompile(`^baremetalhost:///(?P<hostNamespace>[^/]+)/(?P<id>[^/]+)(?:/[^/]*)?$`),
		paths:      map[string][]string{"id": {"host.name"}, "hostNamespace": {"host.namespace"}},
		qualifiers: []string{"hostNamespace"},
		inspect: []string{
			"oc -n {hostNamespace} get baremetalhosts.metal3.io {id}", "oc -n {namespace} get baremetalhosts.metal3.io",
		},
		leaks: "the host stays provisioned and claimed; deleting its BareMetalHost would also unregister it, so there is no routine command",
	},
	{
		name:       Metal3,
		kinds:      []string{"Metal3Machine"},
		providerID: regexp.MustCompile(`^metal3://(?:(?P<hostNamespace>[^/]+)/(?P<id>[^/]+)/)?[^/]+$`),
		paths:      map[string][]string{"id": {"host.name"}, "hostNamespace": {"host.namespace"}},
		qualifiers: []string{"hostNamespace"},
		inspect: []string{
			"kubectl -n {hostNamespace} get baremetalhosts.metal3.io {id}", "kubectl -n {namespace} get baremetalhosts.metal3.io",
		},
		leaks: "the host stays provisioned and claimed",
	},
	{
		name:       "nutanix",
		kinds:      []string{"NutanixMachineProviderConfig", "NutanixMachine", "Nutanix"},
		providerID: regexp.MustCompile(`^nutanix://(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id":           {"status.vmUUID"},
			"prismElement": {"spec.cluster.name", "spec.cluster.uuid"},
			"project":      {"spec.project.name", "spec.project.uuid"},
		},
		tags:          map[string]string{"kubernetes-io-cluster-{cluster}": "owned"},
		inspect:       []string{"acli vm.get {id}", "acli vm.get {name}"},
		delete:        []string{"acli vm.delete {id}"},
		awaitsVolumes: true,
	},
	{
		name:       "ibmcloud",
		kinds:      []string{"IBMCloudMachineProviderSpec", "IBMVPCMachine", "IBMCloud"},
		providerID: regexp.MustCompile(`^ibm://(?P<account>[^/]*)///[^/]*/(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"status.instanceId"}, "state": {"status.instanceState"}, "zone": {"spec.zone"}, "vpc": {"spec.vpc"},
			"region": {"spec.region", "platform.ibmcloud.location"}, "resourceGroup": {"spec.resourceGroup", "platform.ibmcloud.resourceGroupName"},
		},
		neverBalances: true,
		inspect: []string{
			"ibmcloud target -r {region} && ibmcloud is instance {id}", "ibmcloud target -r {region} && ibmcloud is instance {name}",
		},
		delete: []string{"ibmcloud target -r {region} && ibmcloud is instance-delete {id}"},
	},
	{
		name:       "powervs",
		kinds:      []string{"PowerVSMachineProviderConfig", "IBMPowerVSMachine", "PowerVS"},
		providerID: regexp.MustCompile(`^ibmpowervs://(?P<region>[^/]+)/(?P<zone>[^/]+)/(?P<workspace>[^/]+)/(?P<id>[^/]+)$`),
		paths: map[string][]string{
			"id": {"status.instanceId"}, "state": {"status.instanceState"}, "region": {"platform.powervs.region"}, "zone": {"platform.powervs.zone"},
			"workspace": {"status.serviceInstanceID", "spec.serviceInstance.id", "spec.serviceInstance.name"},
		},
		balancers: "loadBalancers",
		inspect:   []string{"ibmcloud pi instance get {id}", "ibmcloud pi instance get {name}"},
		delete:    []string{"ibmcloud pi instance delete {id}"},
		leaks:     "load-balancer members. Target the workspace first: ibmcloud pi workspace list gives the CRN for ibmcloud pi workspace target",
	},
}

// A command may be pasted long after it was printed. These fail unless the instance of that name is older than the record.
const (
	azureIsNoNamesake = "az vm show --ids {id} --query timeCreated<`\"{recorded}\"` -o json | grep true"
	gcpIsNoNamesake   = "gcloud compute instances list --project {project} --zones {zone} --filter creationTimestamp<{recorded}Z --uri | grep /{id}$"
)

// govcDelete is one chain, so that the VM is destroyed only once all of its disks are detached.
func govcDelete(vm string) string {
	return "govc vm.power -off -force " + vm + " && govc device.remove -keep " + vm + " disk-* && govc vm.destroy " + vm
}
