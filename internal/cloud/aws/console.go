package aws

import (
	"context"
	"encoding/base64"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/ec2"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Console asks for the latest output, which only Nitro instances have, and then for what was kept at the last change of state.
func (r *region) Console(ctx context.Context, record model.Record) (string, error) {
	input := &ec2.GetConsoleOutputInput{InstanceId: &record.InstanceID, Latest: aws.Bool(true)}
	output, err := r.getConsoleOutput(ctx, input)
	if err != nil {
		input.Latest = nil
		output, err = r.getConsoleOutput(ctx, input)
	}
	if err != nil {
		return "", r.explain(err, "GetConsoleOutput")
	}
	text, err := base64.StdEncoding.DecodeString(aws.ToString(output.Output))
	return string(text), err
}
