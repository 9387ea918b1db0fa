package cluster_test

import (
	"strings"
	"testing"
)

func TestCurrentSetOfADeploymentMakesMachines(t *testing.T) {
	for value, creates := range map[string]bool{"false": true, "true": false, "": false} {
		in := kubeadm()
		in.find("MachineSet", "workers").annotations = `cluster.x-k8s.io/disable-machine-create: "` + value + `"`
		in.doctor(t, "w0").match(creates, []string{"will-be-replaced info w0"})
	}
}

// inPlace is a NodePool's set, without a deployment, whose Machines began with an earlier version.
func inPlace(current, target string) *input {
	in := kubeadm()
	in.drop("MachineDeployment")
	set := in.find("MachineSet", "workers")
	set.metadata = ""
	also(&set.spec, "template: {spec: {version: 4.20.3}}")
	also(&in.find("Machine", "w0").spec, "version: 4.19.9")
	if current != "" {
		const prefix = "hypershift.openshift.io/nodePool"
		set.annotations = prefix + ": clusters/p, " + prefix + "CurrentConfigVersion: " + current + ", " + prefix + "TargetConfigVersion: " + target
	}
	return in
}

func TestUpgradeInPlaceIsNoDrift(t *testing.T) {
	inPlace("", "").doctor(t).has("machine-outdated")
	inPlace("a", "a").doctor(t).lacks("machine-outdated")
	in := inPlace("", "")
	in.find("Machine", "w0").annotations = `in-place-updates.internal.cluster.x-k8s.io/update-in-progress: ""`
	in.doctor(t).lacks("machine-outdated")
}

func TestSetIsNotResizedDuringAnUpdateInPlace(t *testing.T) {
	updating := func(annotation string) *input {
		in := inPlace("", "")
		in.find("Machine", "w1").annotations = annotation
		return in
	}
	for in, refused := range map[*input]bool{
		inPlace("a", "b"): true,
		inPlace("a", "a"): false,
		updating(`in-place-updates.internal.cluster.x-k8s.io/update-in-progress: ""`): true,
		updating(`runtime.cluster.x-k8s.io/pending-hooks: UpdateMachine`):             true,
		updating(""): false,
	} {
		if why := in.snapshot(t).Sets[0].Unscalable; strings.Contains(why, "updated in place") != refused {
			t.Errorf("got %q for:\n%s", why, in)
		}
	}
}

func TestWhatIsWrittenForAMachineIsNoDrift(t *testing.T) {
	const shield = "shieldedInstanceConfig: {secureBoot: Disabled, integrityMonitoring: Disabled, virtualizedTrustedPlatformModule: "
	const changed, bootImage = "has changed.*--outdated", "only in the boot image"
	for _, c := range []struct{ kind, machine, template, says string }{
		{"AzureMachineProviderSpec", "location: eastus, resourceGroup: a, networkResourceGroup: a", "", ""},
		{"AzureMachineProviderSpec", "location: eastus", "location: westus", changed},
		{"GCPMachineProviderSpec", shield + "Disabled}", "", ""},
		{"GCPMachineProviderSpec", shield + "Enabled}", "", changed},
		{"GCPMachineProviderSpec", "disks: [{image: a}]", "disks: [{image: b}]", bootImage},
		{"AWSMachineProviderConfig", "ami: {id: a}, userDataSecret: {name: data}", "ami: {id: b}, userDataSecret: {name: data-managed}", bootImage},
		{"AWSMachineProviderConfig", "ami: {id: a}, instanceType: a", "ami: {id: b}, instanceType: b", changed},
	} {
		in := openShift(3)
		in.drop("Machine", "w1")
		in.find("Machine", "w0").spec = "providerSpec: {value: {kind: " + c.kind + ", " + c.machine + "}}"
		also(&in.find("MachineSet", "workers").spec, "template: {spec: {providerSpec: {value: {kind: "+c.kind+", "+c.template+"}}}}")
		in.doctor(t).match(c.says != "", []string{"machine-outdated .*" + c.says})
	}
}
