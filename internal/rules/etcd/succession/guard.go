package succession

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
)

// GuardKey is the override that switches etcd's quorum guard off.
const GuardKey = "useUnsupportedUnsafeNonHANonProductionUnstableEtcd"

// GuardedSize is the number of healthy members below which the guard withholds new revisions.
const GuardedSize = 3

// GuardOff is the command that switches the guard off.
func GuardOff(s *facts.Snapshot) string { return override(s, `{"`+GuardKey+`":true}`) }

// GuardOn leaves other overrides alone. Where there are none it removes the field, since even an empty one blocks upgrades.
func GuardOn(s *facts.Snapshot) string {
	if s.ControlPlane.Overrides == facts.OtherOverrides {
		return override(s, `{"`+GuardKey+`":null}`)
	}
	return override(s, "null")
}

func override(s *facts.Snapshot, value string) string {
	patch := `{"spec":{"unsupportedConfigOverrides":` + value + `}}`
	return shell.Command(s.CLI, "patch", "etcds.operator.openshift.io/cluster", "--type=merge", "-p", patch)
}
