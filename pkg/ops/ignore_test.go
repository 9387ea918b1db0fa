package ops

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestIgnoringOneBarePodGivesUpNoOther(t *testing.T) {
	const check = "unmanaged-pod"
	pod := func(name string) model.Ref { return model.Ref{Kind: "Pod", Namespace: "shop", Name: name} }
	loss := model.Finding{Check: check, Severity: model.Error, Object: model.Ref{Name: "worker"}, Related: []model.Ref{pod("a"), pod("b")}}
	for name, c := range map[string]struct {
		given []Ignore
		want  bool
	}{
		"the check":   {[]Ignore{{check, ""}}, true},
		"the Machine": {[]Ignore{{check, "worker"}}, true},
		"both pods":   {[]Ignore{{check, "shop/a"}, {check, "shop/b"}}, true},
		"one pod":     {[]Ignore{{check, "shop/a"}}, false},
	} {
		if got := ignores(c.given, loss); got != c.want {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
