package print

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// total ends the report of a run on several Machines, such as "2 of 8 replaced, 1 pending, 5 not started, in 12m."
func (p *Printer) total(results []model.Result) {
	var outcomes []string
	counts := map[string]int{}
	var began, ended time.Time
	for _, result := range results {
		outcome := string(result.Outcome)
		if isNotStarted(result) {
			outcome = "not started"
		}
		if counts[outcome]++; !slices.Contains(outcomes, outcome) {
			outcomes = append(outcomes, outcome)
		}
		if !result.StartedAt.IsZero() && (began.IsZero() || result.StartedAt.Before(began)) {
			began = result.StartedAt
		}
		if result.FinishedAt.After(ended) {
			ended = result.FinishedAt
		}
	}
	if began.IsZero() {
		return
	}
	parts := []string{fmt.Sprintf("%d of %d %s", counts[outcomes[0]], len(results), outcomes[0])}
	for _, outcome := range outcomes[1:] {
		parts = append(parts, fmt.Sprintf("%d %s", counts[outcome], outcome))
	}
	p.paragraph(0, fmt.Sprintf("Total: %s, in %s.", strings.Join(parts, ", "), text.Duration(ended.Sub(began))))
}

func isNotStarted(result model.Result) bool {
	return result.Outcome == model.Skipped && result.StartedAt.IsZero()
}
