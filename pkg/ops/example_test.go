package ops_test

import (
	"context"
	"fmt"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

const manifests = `
{apiVersion: machine.openshift.io/v1beta1, kind: Machine,
 metadata: {name: worker, namespace: openshift-machine-api}, spec: {providerSpec: {value: {}}}}
`

func load() *cluster.Client {
	client, err := cluster.Load([]string{"-"}, strings.NewReader(manifests), cluster.Config{})
	if err != nil {
		panic(err)
	}
	return client
}

// For a live cluster, take the client from cluster.Connect instead.
func ExampleOperator_Doctor() {
	operator := &ops.Operator{Cluster: load()}
	report, err := operator.Doctor(context.Background(), ops.Selection{})
	if err != nil {
		panic(err)
	}
	for _, f := range report.Findings {
		if f.Severity == model.Warning {
			fmt.Println(f.Object.Name, f.Check)
		}
	}
	// Output: worker missing-labels
}

// A real deletion also takes a live cluster, Records and Confirm.
func ExampleOperator_Delete() {
	operator := &ops.Operator{Cluster: load()}
	options := ops.Options{Selection: ops.Selection{Names: []string{"worker"}}, DryRun: true}
	report, err := operator.Delete(context.Background(), options)
	fmt.Println(report.Results[0].Outcome, err)

	options.DryRun = false
	_, err = operator.Delete(context.Background(), options)
	fmt.Println(err)
	// Output:
	// dry-run <nil>
	// a cluster that was loaded from files can be diagnosed, but not changed
}

func ExampleOperator_ListOrphans() {
	store, err := orphan.NewStore("../orphan/testdata/v1", nil)
	if err != nil {
		panic(err)
	}
	operator := &ops.Operator{Records: store}
	records, err := operator.ListOrphans(context.Background(), ops.OrphanOptions{AllClusters: true})
	fmt.Println(len(records), records[0].Provider, err)
	// Output: 1 gcp <nil>
}
