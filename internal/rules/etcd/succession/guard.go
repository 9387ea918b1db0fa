package succession

import "github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"

// SetGuard is the command that switches etcd's quorum guard on or off.
func SetGuard(cli []string, on bool) string {
	override := "true"
	if on {
		override = "null"
	}
	patch := `{"spec":{"unsupportedConfigOverrides":{"useUnsupportedUnsafeNonHANonProductionUnstableEtcd":` + override + `}}}`
	return shell.Command(cli, "patch", "etcds.operator.openshift.io/cluster", "--type=merge", "-p", patch)
}
