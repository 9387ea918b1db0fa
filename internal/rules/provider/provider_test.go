package provider

import (
	"slices"
	"strings"
	"testing"
	"time"
	"unicode"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func advise(c Clues) (facts.Instance, Advice) {
	c.Name, c.Namespace, c.Cluster = "m", "ns", "shop"
	instance := Identify(c)
	record := RecordOf(&facts.Machine{Ref: model.Ref{Namespace: c.Namespace}, Instance: instance}, model.Cluster{InfraID: c.Cluster})
	record.RecordedAt = time.Date(2026, 3, 1, 13, 0, 0, 0, time.FixedZone("CET", 3600))
	return instance, Advise(record)
}

const azureID = "/subscriptions/s/resourceGroups/rg/providers/Microsoft.Compute/virtualMachines/m"

// Each provider's instance must be found from its providerID, found without one, and searched for without any ID.
var providers = []struct {
	name, providerID, spec, status string
	annotations                    map[string]string
	id, deletes, searches          string
}{
	{
		name: "aws", providerID: "aws:///us-east-2a/i-1", spec: `{"kind":"AWSMachineProviderConfig","placement":{"region":"us-east-2"}}`,
		status: `{"instanceId":"i-1"}`,
		id:     "i-1", deletes: "aws ec2 terminate-instances --region us-east-2 --instance-ids i-1",
		searches: "Name=tag:Name,Values=m Name=tag:kubernetes.io/cluster/shop,Values=owned",
	},
	{
		name: "azure", providerID: "azure://" + azureID, spec: `{"kind":"AzureMachineProviderSpec","resourceGroup":"rg"}`,
		status: `{"vmId":"` + azureID + `"}`,
		id:     azureID, searches: "az vm show -g rg -n m",
		deletes: "az vm show --ids " + azureID + " --query 'timeCreated<`\"2026-03-01T12:00:01\"`' -o json | grep true && az vm delete --ids " + azureID,
	},
	{
		name: "gcp", providerID: "gce://p/z/m", spec: `{"kind":"GCPMachineProviderSpec","projectID":"p","zone":"z"}`, status: `{"instanceId":"m"}`,
		id: "m", searches: "--filter 'name=(m)'",
		deletes: "gcloud compute instances list --project p --zones z --filter 'creationTimestamp<2026-03-01T12:00:01Z' --uri | grep '/m$' && " +
			"gcloud compute instances delete m --project p --zone z",
	},
	{
		name: "vsphere", providerID: "vsphere://u", spec: `{"kind":"VSphereMachineProviderSpec","workspace":{"server":"vc","datacenter":"my dc"}}`,
		status: `{"instanceId":"u"}`,
		id:     "u", deletes: "govc vm.power -off -force -dc 'my dc' -vm.uuid u && " +
			"govc device.remove -keep -dc 'my dc' -vm.uuid u 'disk-*' && govc vm.destroy -dc 'my dc' -vm.uuid u",
		searches: "govc vm.info -dc 'my dc' m",
	},
	{
		name: "openstack", providerID: "openstack:///u", spec: `{"kind":"OpenstackProviderSpec","cloudName":"c"}`,
		annotations: map[string]string{"openstack-resourceId": "u"},
		id:          "u", deletes: "openstack --os-cloud c server delete u", searches: "server list --name '^m$'",
	},
	{
		name: "baremetal", providerID: "baremetalhost:///ns/h/uid", spec: `{"kind":"BareMetalMachineProviderSpec"}`,
		annotations: map[string]string{"metal3.io/BareMetalHost": "ns/h"},
		id:          "h", searches: "oc -n ns get baremetalhosts.metal3.io",
	},
	{
		name: "metal3", providerID: "metal3://ns/h/m", spec: `{"kind":"Metal3Machine"}`,
		annotations: map[string]string{"metal3.io/BareMetalHost": "ns/h"},
		id:          "h", searches: "kubectl -n ns get baremetalhosts.metal3.io",
	},
	{
		name: "nutanix", providerID: "nutanix://u", spec: `{"kind":"NutanixMachineProviderConfig"}`, status: `{"vmUUID":"u"}`,
		id: "u", deletes: "acli vm.delete u", searches: "acli vm.get m",
	},
	{
		name: "ibmcloud", providerID: "ibm://account///shop/u", spec: `{"kind":"IBMCloudMachineProviderSpec","region":"eu-de"}`,
		status: `{"instanceId":"u"}`,
		id:     "u", deletes: "ibmcloud target -r eu-de && ibmcloud is instance-delete u", searches: "ibmcloud is instance m",
	},
	{
		name: "powervs", providerID: "ibmpowervs://r/z/w/u", spec: `{"kind":"PowerVSMachineProviderConfig"}`, status: `{"instanceId":"u"}`,
		id: "u", deletes: "ibmcloud pi instance delete u", searches: "ibmcloud pi instance get m",
	},
}

func TestEveryProvider(t *testing.T) {
	if len(providers) != len(table) {
		t.Error("a row of the table has no test")
	}
	for _, p := range providers {
		spec := []byte(p.spec)
		for _, clues := range []Clues{{ProviderID: p.providerID, Spec: spec}, {Spec: spec, Status: []byte(p.status), Annotations: p.annotations}} {
			instance, advice := advise(clues)
			if instance.Provider != p.name || instance.ID != p.id || advice.Delete != p.deletes || !strings.Contains(advice.Inspect, p.id) {
				t.Errorf("%s: got %+v, %+v", p.name, instance, advice)
			}
		}
		if _, advice := advise(Clues{Spec: spec}); !strings.Contains(advice.Inspect, p.searches) {
			t.Errorf("%s without an ID: got %+v", p.name, advice)
		}
	}
}

func TestOddProviderIDs(t *testing.T) {
	instance, advice := advise(Clues{ProviderID: "hcloud://42"})
	if instance.Provider != "hcloud" || instance.ProviderID != "hcloud://42" || advice != (Advice{}) {
		t.Errorf("an unknown provider keeps its raw ID: %+v, %+v", instance, advice)
	}
	for zone, region := range map[string]string{"us-gov-west-1a": "us-gov-west-1", "us-east-1-bos-1a": "us-east-1", "eu-west-2c": "eu-west-2"} {
		if instance, _ := advise(Clues{ProviderID: "aws:///" + zone + "/i-1"}); instance.Region != region {
			t.Errorf("%s is in %s, got %s", zone, region, instance.Region)
		}
	}
	if _, advice := advise(Clues{ProviderID: "openstack:///--all"}); advice.Delete != "" {
		t.Errorf("an ID must never become an option: %s", advice.Delete)
	}
}

func TestAnInstanceKnownByNameGetsNoDeleteCommandWithoutATime(t *testing.T) {
	for _, providerID := range []string{"azure://" + azureID, "gce://p/z/m"} {
		record := RecordOf(&facts.Machine{Instance: InstanceAt(providerID)}, model.Cluster{})
		record.Lookup.Scope["recorded"] = "9999"
		if advice := Advise(record); advice.Delete != "" || advice.Inspect == "" || !strings.Contains(advice.Withheld, "no date") {
			t.Errorf("%s: got %+v", providerID, advice)
		}
	}
}

func FuzzIdentify(f *testing.F) {
	for _, p := range providers {
		f.Add(p.providerID, p.spec)
	}
	f.Add("aws:///us-east-2a/$(reboot)\x1b[2J'", "[")
	f.Fuzz(func(t *testing.T, providerID, spec string) {
		instance, advice := advise(Clues{ProviderID: providerID, Spec: []byte(spec)})
		unprintable := slices.ContainsFunc([]rune(advice.Inspect+advice.Delete), unicode.IsControl)
		if instance.ProviderID != providerID || instance.Provider == "" || unprintable {
			t.Fatalf("got %+v, %+v", instance, advice)
		}
	})
}

func TestStaticAddressesAreFoundInLists(t *testing.T) {
	const vSphere, openStack = `{"kind":"VSphereMachineProviderSpec",`, `{"kind":"OpenstackProviderSpec",`
	for spec, want := range map[string]string{
		vSphere + `"network":{"devices":[{"networkName":"a"},{"ipAddrs":["10.0.0.1/24"]}]}}`: "network.devices.ipAddrs",
		vSphere + `"network":{"devices":[{"addressesFromPools":[{"name":"p"}]}]}}`:           "network.devices.addressesFromPools",
		vSphere + `"network":{"devices":[{"ipAddrs":[]}]}}`:                                  "",
		openStack + `"ports":[{"fixedIPs":[{"subnetID":"s","ipAddress":"10.0.0.1"}]}]}`:      "ports.fixedIPs.ipAddress",
		openStack + `"floatingIP":"","ports":[{"fixedIPs":[{"subnetID":"s"}]}]}`:             "",
	} {
		if got := Identify(Clues{Spec: []byte(spec)}).Pinned; got != want {
			t.Errorf("%s: got %q", spec, got)
		}
	}
}

func TestSpecThatNamesAnotherPlaceLeadsTheControllerAstray(t *testing.T) {
	for _, c := range []struct{ providerID, spec, says string }{
		{"aws:///us-east-2a/i-1", `{"kind":"AWSMachineProviderConfig","placement":{"region":"us-east-2"}}`, ""},
		{"aws:///us-east-2a/i-1", `{"kind":"AWSMachineProviderConfig","placement":{"region":"eu-west-1"}}`,
			"its spec names region eu-west-1, not us-east-2"},
		{"azure://" + azureID, `{"kind":"AzureMachineProviderSpec","resourceGroup":"RG"}`, ""},
		{"azure://" + azureID, `{"kind":"AzureMachineProviderSpec","resourceGroup":"other"}`, "its spec names resourceGroup other, not rg"},
		{"gce://p/z/m", `{"kind":"GCPMachineProviderSpec","projectID":"p","zone":"y"}`, "its spec names zone y, not z"},
	} {
		m := &facts.Machine{Instance: Identify(Clues{ProviderID: c.providerID, Spec: []byte(c.spec)})}
		if got := Astray(m, model.Cluster{}); got != c.says {
			t.Errorf("%s: got %q", c.spec, got)
		}
	}
}
