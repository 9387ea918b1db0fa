package released

import (
	"context"
	"fmt"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// cluster.Connect gives a client that is read in the same way.
func ExampleLoad() {
	ctx := context.Background()
	client, err := cluster.Load([]string{"testdata/baremetal.yaml"}, nil, cluster.Config{})
	if err != nil {
		panic(err)
	}
	fleet, err := client.Fleet(ctx)
	if err != nil {
		panic(err)
	}
	intent := model.Intent{Diagnose: true}
	view, err := fleet.Sites[0].Read(ctx, intent)
	if err != nil {
		panic(err)
	}
	for _, f := range preflight.Run(view.Snapshot(), intent) {
		if f.Check == "deletion-stuck" {
			fmt.Println(f.Severity, f.Related[0].Kind)
		}
	}
	// Output: warning BareMetalHost
}
