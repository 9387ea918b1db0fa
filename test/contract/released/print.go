package released

import (
	"os"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/print"
)

// A caller may filter a report's findings before it prints them.
func ExamplePrinter_Report() {
	worker := model.Ref{Kind: "Machine", Name: "worker"}
	report := model.Report{
		Plan:    &model.Plan{Findings: []model.Finding{{Check: "will-be-replaced", Severity: model.Info, Object: worker}}},
		Results: []model.Result{{Machine: worker, Outcome: model.Deleted}},
	}
	print.New(os.Stdout, print.Human).Report(report, false)
	// Output: machine/worker deleted
}
