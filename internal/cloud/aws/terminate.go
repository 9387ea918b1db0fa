package aws

import (
	"context"
	"slices"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const codeNotFound = "InvalidInstanceID.NotFound"

func (r *region) DryRun(ctx context.Context, instances []cloud.Instance, _ []model.Leftover) error {
	ctx, cancel := context.WithTimeout(ctx, cloud.RequestTimeout)
	defer cancel()
	var unseen error
	for _, instance := range instances {
		query := &ec2.DescribeInstanceAttributeInput{InstanceId: &instance.ID, Attribute: types.InstanceAttributeNameDisableApiTermination}
		switch attribute, err := r.describeAttribute(ctx, query); {
		case err != nil:
			unseen = cloud.Unseen("termination protection (" + r.explain(err, "DescribeInstanceAttribute").Error() + ")")
		case attribute.DisableApiTermination != nil && aws.ToBool(attribute.DisableApiTermination.Value):
			return r.protected(instance)
		}
		_, err := r.terminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}, DryRun: new(true)})
		if err != nil && !slices.Contains([]string{"DryRunOperation", codeNotFound}, errorCode(err)) {
			return r.explain(err, "TerminateInstances")
		}
	}
	return unseen
}

func (r *region) protected(instance cloud.Instance) error {
	lift := shell.Command([]string{"aws", "ec2", "modify-instance-attribute"},
		"--region", r.name, "--instance-id", instance.ID, "--no-disable-api-termination")
	return ending.Refused("%s has termination protection. If it really is to go, lift that first: %s", instance.ID, lift)
}

// Terminate takes only a state for success. EC2 may deny a new instance that goes on running, and shows an ended one for an hour.
func (r *region) Terminate(ctx context.Context, instance cloud.Instance) error {
	return cloud.RetryNotFound(ctx, func() error {
		ctx, cancel := context.WithTimeout(ctx, cloud.RequestTimeout)
		defer cancel()
		reply, err := r.terminateInstances(ctx, &ec2.TerminateInstancesInput{InstanceIds: []string{instance.ID}})
		switch code := errorCode(err); {
		case code == codeNotFound:
			return cloud.ErrNotFound
		case code == "OperationNotPermitted":
			return r.protected(instance)
		case err != nil:
			return r.explain(err, "TerminateInstances")
		case !slices.ContainsFunc(reply.TerminatingInstances, func(change types.InstanceStateChange) bool { return isOver(change.CurrentState) }):
			return ending.Pending("EC2 has taken the request, but does not say that %s is shutting down; run the command again", instance.ID)
		}
		return nil
	})
}
