package preflight

import (
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/checkid"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var unchecked = &check{
	id:      checkid.Unchecked,
	summary: "Evidence that could have raised an error was unreadable",
	explanation: "An error under `--yes`, where nobody sees the unknown findings, and always where it concerns etcd quorum. " +
		"As an unknown, it names an input file that could not be read.",
	target: func(s *scope, m *facts.Machine) {
		var ids, reasons []string
		for _, skip := range s.skipped {
			stopsRun := s.intent.Unattended || skip.check == etcdQuorum
			if skip.machine == m && skip.check.refuses && stopsRun {
				if !slices.Contains(ids, skip.check.id) {
					ids = append(ids, skip.check.id)
				}
				if !slices.Contains(reasons, skip.reason) {
					reasons = append(reasons, skip.reason)
				}
			}
		}
		// What a dump lacks is no fault of the cluster.
		if len(ids) > 0 && !s.Offline {
			s.report(model.Error, m.Ref, "%s could not be checked, and might have refused this deletion: %s.", text.List(ids), text.List(reasons)).
				fix("Get access to that evidence, and run the command again")
		}
	},
}
