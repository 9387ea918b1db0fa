package aws

import (
	"cmp"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
)

// Cluster API's tags.
const (
	roleTag    = "sigs.k8s.io/cluster-api-provider-aws/role"
	machineTag = "MachineName"
)

func (r *region) instance(from types.Instance) cloud.Instance {
	id, tags := aws.ToString(from.InstanceId), map[string]string{}
	for _, tag := range from.Tags {
		tags[aws.ToString(tag.Key)] = aws.ToString(tag.Value)
	}
	instance := cloud.Instance{
		ID: id, Handle: id, Name: tags["Name"], Tags: tags, Addresses: []string{}, Network: aws.ToString(from.VpcId),
		Foreign: r.mark.Foreign(tags), ManagedBy: managerOf(tags), ControlPlane: tags[roleTag] == "control-plane", Terminated: isOver(from.State),
	}
	if from.Placement != nil {
		instance.Zone = aws.ToString(from.Placement.AvailabilityZone)
	}
	instance.ProviderID = "aws:///" + instance.Zone + "/" + id
	if address := aws.ToString(from.PrivateIpAddress); address != "" {
		instance.Addresses = append(instance.Addresses, address)
	}
	if namespace, machine, found := strings.Cut(tags[machineTag], "/"); found {
		instance.Machine = machine
		instance.Namespace, instance.Origin = namespace, "its tag "+machineTag+" names "+tags[machineTag]
	}
	addDisks(&instance, from)
	return instance
}

func isOver(state *types.InstanceState) bool {
	if state == nil {
		return false
	}
	return state.Name == types.InstanceStateNameTerminated || state.Name == types.InstanceStateNameShuttingDown
}

func managerOf(tags map[string]string) string {
	group := tags["aws:autoscaling:groupName"]
	pool := cmp.Or(tags["karpenter.sh/nodepool"], tags["karpenter.sh/provisioner-name"], tags["eks:kubernetes-node-pool-name"])
	switch {
	case group != "":
		return "Auto Scaling group " + group
	case pool != "":
		return "Karpenter's node pool " + pool
	case tags[roleTag] == "bastion":
		return "the cluster's AWSCluster, as its bastion"
	}
	return ""
}

func addDisks(instance *cloud.Instance, from types.Instance) {
	instance.Created = aws.ToTime(from.LaunchTime) // of its latest start; the root disk tells of its first
	for _, disk := range from.BlockDeviceMappings {
		switch isRoot := aws.ToString(disk.DeviceName) == aws.ToString(from.RootDeviceName); {
		case disk.Ebs == nil:
		case isRoot && disk.Ebs.AttachTime != nil:
			instance.Created = *disk.Ebs.AttachTime
		case !isRoot && aws.ToBool(disk.Ebs.DeleteOnTermination):
			instance.DeletedDisks = append(instance.DeletedDisks, aws.ToString(disk.Ebs.VolumeId))
		}
	}
}
