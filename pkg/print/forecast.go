package print

import (
	"strconv"

	"github.com/fatih/color"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Forecast prints a row for each pool, then the findings, and ends with the verdict and the next command.
func (p *Printer) Forecast(report model.Report) {
	if p.reportDocument(report) {
		return
	}
	verdict := p.forecastVerdict(report)
	p.write(verdict + "\n")
	rows := [][]string{{"POOL", "NODES", "UPDATED", "AT ONCE", "VERDICT", "STOPS AT"}}
	for _, pool := range report.Pools {
		rows = append(rows, []string{
			pool.Pool.Name, strconv.Itoa(pool.Nodes), strconv.Itoa(pool.Updated), strconv.Itoa(pool.AtOnce), string(pool.Verdict), pool.StopsAt,
		})
	}
	if len(report.Pools) > 0 {
		p.table(rows, "UPDATED", "AT ONCE", "NODES")
	}
	now, _, known := sortOut(report.Findings)
	causes := fold(now)
	for _, c := range causes {
		p.cause(c)
	}
	p.ignored(known)
	if len(causes) > 0 {
		p.write("\n" + verdict)
		p.next(causes)
	}
}

func (p *Printer) forecastVerdict(report model.Report) string {
	counts := map[model.Verdict]int{}
	for _, pool := range report.Pools {
		counts[pool.Verdict]++
	}
	all := text.Count(len(report.Pools), "pool")
	some := func(verdict model.Verdict) string {
		if len(report.Pools) == 1 {
			return all
		}
		return strconv.Itoa(counts[verdict]) + " of " + all
	}
	verdict, verdictColor := "The update would finish in "+all, color.FgGreen
	switch {
	case counts[model.VerdictRefused] > 0:
		verdict, verdictColor = "The update would not finish in "+some(model.VerdictRefused), color.FgRed
	case len(report.Pools) == 0:
		verdict, verdictColor = "The update cannot be judged", color.FgMagenta
	case counts[model.VerdictUnknown] > 0:
		verdict, verdictColor = "The update cannot be judged in "+some(model.VerdictUnknown), color.FgMagenta
	}
	if name := describeCluster(report.Cluster); name != "" {
		verdict += " of " + name
	}
	return p.headline(verdict, verdictColor)
}
