package ops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

func TestIncompleteOperatorGivesErrors(t *testing.T) {
	loaded, err := cluster.Load([]string{"-"}, strings.NewReader(fmt.Sprintf(twins, "MachineAPI")), cluster.Config{})
	if err != nil {
		t.Fatal(err)
	}
	store, _ := orphan.NewStore(t.TempDir(), nil)
	ctx, named, all := t.Context(), Options{Selection: Selection{Names: []string{"m"}}}, OrphanOptions{All: true}
	for _, c := range []struct {
		err  error
		says string
	}{
		{errorOf((&Operator{}).Doctor(ctx, Selection{})), "Operator.Cluster"},
		{errorOf((&Operator{}).Delete(ctx, named)), "Operator.Cluster"},
		{errorOf((&Operator{Cluster: loaded, Records: store}).Delete(ctx, named)), "loaded from files"},
		{errorOf((&Operator{}).ListOrphans(ctx, all)), "Operator.Records"},
		{errorOf((&Operator{}).VerifyOrphans(ctx, all)), "Operator.Records"},
		{errorOf((&Operator{}).ForgetOrphans(ctx, all)), "Operator.Records"},
		{errorOf((&Operator{Cluster: loaded, Records: store}).ScanOrphans(ctx, all)), "connect to the cluster"},
		{errorOf((&Operator{Cluster: loaded, Records: store}).TerminateOrphans(ctx, all)), "connect to the cluster"},
		{errorOf(cluster.Connect(ctx, cluster.Config{})), "Config.REST"},
		{errorOf(cluster.Load([]string{"-"}, nil, cluster.Config{})), "standard input"},
	} {
		if c.err == nil || !strings.Contains(c.err.Error(), c.says) {
			t.Errorf("want %q, got %v", c.says, c.err)
		}
	}
}

func errorOf[T any](_ T, err error) error { return err }

func TestDefaultTimeoutOutlastsTheTimeToJoin(t *testing.T) {
	for _, name := range []string{provider.AWS, provider.BareMetal} {
		m := &facts.Machine{Instance: facts.Instance{Provider: name}}
		if got := timeoutFor(Options{Replace: true}, m); got <= drain.JoinAllowance(m) {
			t.Errorf("%s: a replace gives up after %s", name, got)
		}
	}
}
