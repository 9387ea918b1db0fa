// Package aws asks EC2.
package aws

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/config"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	"github.com/aws/aws-sdk-go-v2/service/ec2/types"
	smithy "github.com/aws/smithy-go"
	"github.com/aws/smithy-go/logging"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const pageSize = 200

var (
	regionName = regexp.MustCompile(`^[a-z]+(-[a-z]+)+-\d+$`)
	wildcards  = strings.NewReplacer(`\`, `\\`, "*", `\*`, "?", `\?`)
)

var errNoCredentials = errors.New("found no usable AWS credentials; set them as for the aws command, or give --profile")

// call is one method of the client.
type call[In, Out any] func(context.Context, *In, ...func(*ec2.Options)) (*Out, error)

// region holds methods and not the client: the linker keeps every method of a type that an interface can reach, and EC2's weigh 30 MB.
type region struct {
	name  string
	owner cloud.Owner
	mark  cloud.Mark

	describeInstances  call[ec2.DescribeInstancesInput, ec2.DescribeInstancesOutput]
	describeAttribute  call[ec2.DescribeInstanceAttributeInput, ec2.DescribeInstanceAttributeOutput]
	getConsoleOutput   call[ec2.GetConsoleOutputInput, ec2.GetConsoleOutputOutput]
	terminateInstances call[ec2.TerminateInstancesInput, ec2.TerminateInstancesOutput]
}

// Open takes credentials from the standard chain, and never the region.
func Open(ctx context.Context, owner cloud.Owner, recordedRegion string) (cloud.Cloud, error) {
	name := cmp.Or(owner.Region, recordedRegion)
	if !regionName.MatchString(name) {
		return nil, fmt.Errorf("%q is not an AWS region", name)
	}
	settings, err := config.LoadDefaultConfig(ctx, config.WithRegion(name), config.WithSharedConfigProfile(owner.Profile),
		config.WithRetryMaxAttempts(cloud.Attempts), config.WithLogger(logging.Nop{}))
	if err != nil {
		return nil, fmt.Errorf("cannot load the AWS configuration: %w", err)
	}
	client := ec2.NewFromConfig(settings)
	markedAs := cmp.Or(owner.Only("eksCluster"), owner.InfraID)
	return &region{
		name: name, owner: owner, mark: cloud.NewMark(markedAs, provider.OwnershipTag(owner.APIGroup, "")),
		describeInstances:  client.DescribeInstances,
		describeAttribute:  client.DescribeInstanceAttribute,
		getConsoleOutput:   client.GetConsoleOutput,
		terminateInstances: client.TerminateInstances,
	}, nil
}

func (r *region) Outside(record model.Record) string {
	if record.Region != "" && record.Region != r.name {
		return fmt.Sprintf("the record is for region %s, but this cluster is in %s", record.Region, r.name)
	}
	return ""
}

func (r *region) Prove(_ context.Context, instance cloud.Instance, _ model.Record) (string, error) {
	if r.owner.Live && r.owner.Region == "" {
		return "", ending.Refused("the record is for region %s, but this cluster is in no known region", r.name)
	}
	return r.mark.Prove(instance)
}

func filter(name, value string) types.Filter {
	return types.Filter{Name: &name, Values: []string{wildcards.Replace(value)}}
}

// Find also goes by Cluster API's tag for the Machine, since a user's own tags may replace the name.
func (r *region) Find(ctx context.Context, record model.Record) ([]cloud.Instance, error) {
	if record.InstanceID != "" {
		return r.describe(ctx, filter("instance-id", record.InstanceID))
	}
	named, err := r.describe(ctx, filter("tag:Name", cloud.NameOf(record)))
	if err != nil || !r.owner.OnClusterAPI() || record.Machine.Name == "" {
		return named, err
	}
	tagged, err := r.describe(ctx, filter("tag:"+machineTag, record.Machine.Path()))
	named = slices.DeleteFunc(named, func(instance cloud.Instance) bool { return instance.Tags[machineTag] == record.Machine.Path() })
	return append(named, tagged...), err
}

func (r *region) List(ctx context.Context) ([]cloud.Instance, error) {
	return r.describe(ctx, filter("tag:"+r.mark.Key(), "owned"))
}

func (r *region) describe(ctx context.Context, by types.Filter) ([]cloud.Instance, error) {
	ctx, cancel := context.WithTimeout(ctx, cloud.RequestTimeout)
	defer cancel()
	input := &ec2.DescribeInstancesInput{MaxResults: aws.Int32(pageSize), Filters: []types.Filter{by}}
	var found []cloud.Instance
	for {
		page, err := r.describeInstances(ctx, input)
		if err != nil {
			return nil, r.explain(err, "DescribeInstances")
		}
		for _, reservation := range page.Reservations {
			for _, instance := range reservation.Instances {
				found = append(found, r.instance(instance))
			}
		}
		if next := aws.ToString(page.NextToken); next == "" || next == aws.ToString(input.NextToken) {
			return found, nil
		}
		input.NextToken = page.NextToken
	}
}

// Parts has none: disks and interfaces go with the instance.
func (*region) Parts(context.Context, model.Record, []cloud.Instance) ([]model.Leftover, error) {
	return nil, nil
}

func (*region) Remove(context.Context, model.Leftover) error { return errors.ErrUnsupported }

func errorCode(err error) string {
	var failure smithy.APIError
	if errors.As(err, &failure) {
		return failure.ErrorCode()
	}
	return ""
}

func (r *region) explain(err error, action string) error {
	switch code := errorCode(err); {
	case code == "UnauthorizedOperation" || strings.HasPrefix(code, "AccessDenied"):
		return fmt.Errorf("your AWS credentials lack the right ec2:%s in %s", action, r.name)
	case code == "AuthFailure" || code == "RequestExpired" || code == "ExpiredToken":
		return fmt.Errorf("AWS rejects your credentials in %s (%s)", r.name, code)
	case strings.Contains(err.Error(), "no EC2 IMDS role found"): // the end of the chain
		return errNoCredentials
	case strings.Contains(err.Error(), "get credentials"):
		return fmt.Errorf("%w: %w", errNoCredentials, errors.Unwrap(err))
	}
	return fmt.Errorf("AWS %s: %w", r.name, err)
}
