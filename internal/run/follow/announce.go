package follow

import (
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// repeatAfter keeps an error that differs with every retry from flooding the screen.
const repeatAfter = 3 * time.Second

// announcer says what holds a deletion whenever that changes.
type announcer struct {
	report *progress.Reporter
	last   facts.Progress
	at     time.Time
}

func (a *announcer) announce(p facts.Progress, now time.Time) {
	a.last, a.at = p, now
	a.report.Emit(model.Event{Kind: model.EventWaiting, Stage: stageIDs[p.Stage], Message: p.Why, Cause: &p.Cause})
}

func (a *announcer) isNews(p facts.Progress, now time.Time) bool {
	if p.Cause.Severity != a.last.Cause.Severity {
		return true
	}
	// A new pod count takes the old reason off the screen.
	erased := p.Cause.Severity == model.Info && p.Pods != a.last.Pods
	changed := p.Why != a.last.Why || erased
	return changed && now.Sub(a.at) >= repeatAfter
}
