package gcp

import (
	"context"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func (p *project) Console(ctx context.Context, record model.Record) (string, error) {
	output, err := p.serialPort(ctx, record.Zone, nameOf(record))
	if err != nil {
		return "", p.explain(err, "compute.instances.getSerialPortOutput")
	}
	return output.Contents, nil
}
