package succession

import (
	"regexp"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestNameKeepsTheIndexAndDoesNotGrow(t *testing.T) {
	for old, want := range map[string]string{
		"shop-master-2":        `^shop-master-[a-z]{5}-2$`,
		"shop-master-bcdfg-11": `^shop-master-[a-z]{5}-11$`,
		"control-a":            `^shop-master-[a-z]{5}$`,
	} {
		m := &facts.Machine{Ref: model.Ref{Name: old, UID: old}, Cluster: "shop"}
		if name := Name(model.Cluster{}, m); !regexp.MustCompile(want).MatchString(name) || name == old {
			t.Errorf("%s is succeeded by %s", old, name)
		}
	}
}
