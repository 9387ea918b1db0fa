package facts

import (
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Progress is where a deletion stands, and what holds it.
type Progress struct {
	Stage Stage
	// Since is the latest sign of progress, by the cluster's own timestamps.
	Since time.Time
	// Pods counts those that the drain has yet to remove.
	Pods int
	// Halted is true if the controller provably will not finish.
	Halted bool
	// Unexplained is true if nothing that was read shows a cause.
	Unexplained bool
	// Why is the cause without its age, so it changes only when the cause does.
	Why   string
	Cause model.Finding
}
