package write

import (
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

// Basis is what a write rests on.
type Basis struct {
	// Since is when its reading began, by this computer's clock.
	Since time.Time
	// Gaps are the parts that the write needs, and that could not be read.
	Gaps []facts.Gap
}
