package cluster_test

import (
	"fmt"
	"strings"
	"testing"
)

func TestCountIsTakenFromItsHighestOwner(t *testing.T) {
	const owned = `topology.cluster.x-k8s.io/owned: "", topology.cluster.x-k8s.io/deployment-name: md`
	topology := func(fields string) func(*input) {
		return func(in *input) {
			in.find("MachineDeployment", "pool").labels = owned
			also(&in.find("Cluster", "edge").spec, "topology: {"+fields+"}")
		}
	}
	for name, c := range map[string]struct {
		change func(*input)
		want   string
	}{
		"deployment": {func(*input) {}, "MachineDeployment /spec/replicas 2"},
		"topology": {topology("workers: {machineDeployments: [{name: a}, {name: md, replicas: 2}]}"),
			"Cluster /spec/topology/workers/machineDeployments/1/replicas 2"},
		"topology, unsized": {topology("workers: {machineDeployments: [{name: md}]}"), "MachineDeployment /spec/replicas 2"},
		"pending upgrade":   {topology("version: v2, workers: {machineDeployments: [{name: md, replicas: 2}]}"), "an upgrade to v2 is pending"},
		"paused":            {func(in *input) { in.find("MachineDeployment", "pool").annotations = pause }, "MachineDeployment pool is paused"},
		"Rancher": {func(in *input) {
			in.find("MachineDeployment", "pool").annotations = "objectset.rio.cattle.io/owner-gvk: x"
		}, "Rancher owns"},
		"unseen NodePool": {func(in *input) {
			in.find("MachineDeployment", "pool").annotations = "hypershift.openshift.io/nodePool: a/b"
		}, "NodePool a/b"},
		"another owner": {func(in *input) { in.find("MachineDeployment", "pool").ownedBy(in.find("AWSCluster", "edge")) },
			"AWSCluster edge controls"},
	} {
		in := kubeadm()
		c.change(in)
		set := read(t, in.String()).Sets[0]
		got := set.Unscalable
		if got == "" {
			got = fmt.Sprint(set.CountOwner.Kind, " ", set.CountOwner.Field, " ", set.Size())
		}
		if !strings.HasPrefix(got, c.want) {
			t.Errorf("%s: got %q", name, got)
		}
	}
}
