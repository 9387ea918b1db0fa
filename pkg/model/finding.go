package model

// Severity is how much a Finding matters.
type Severity string

// The severities, mildest first.
const (
	Info    Severity = "info"
	Unknown Severity = "unknown"
	Warning Severity = "warning"
	Error   Severity = "error"
)

var severityRank = map[Severity]int{Info: 1, Unknown: 2, Warning: 3, Error: 4}

// Compare is negative if s is milder than other, and positive if it is worse.
func (s Severity) Compare(other Severity) int { return severityRank[s] - severityRank[other] }

// Finding is one thing that a check has to say about one object.
type Finding struct {
	Check    string   `json:"check"`
	Severity Severity `json:"severity"`
	Object   Ref      `json:"object"`
	Related  []Ref    `json:"related"`
	Message  string   `json:"message"`
	Remedy   Remedy   `json:"remedy"`
	// Ignored marks a finding that the user chose to go on despite.
	Ignored bool `json:"ignored,omitempty"`
	// IfDeleted is true of what a diagnosis says a deletion would do, as opposed to what is so now.
	IfDeleted bool `json:"ifDeleted,omitempty"`
	// CausedBy names the finding that this one only follows from.
	CausedBy *Cause `json:"causedBy,omitempty"`
	// Unread is set if the finding says no more than that this evidence is missing.
	Unread string `json:"-"`
	// Passing is true if it tells only of a wait that ends by itself.
	Passing bool `json:"-"`
	// GuardsEtcd is true of an error that nobody should be invited to ignore.
	GuardsEtcd bool `json:"-"`
}

// Cause names a Finding.
type Cause struct {
	Check  string `json:"check"`
	Object Ref    `json:"object"`
}

// Remedy is what to do.
type Remedy struct {
	// Summary and Commands are the Options in short: their summaries joined, and each one's steps as one line.
	Summary  string   `json:"summary"`
	Commands []string `json:"commands"`
	// Options are alternatives, least risky first.
	Options []Option `json:"options"`
}

// Option is one way out.
type Option struct {
	Summary string `json:"summary"`
	Risk    Risk   `json:"risk"`
	// Commands are its steps, in order. Undo is empty where there is nothing to undo, or no way to.
	Commands []string `json:"commands"`
	Undo     []string `json:"undo"`
}

// Risk is what an Option may cost.
type Risk string

// The risks, mildest first.
const (
	Safe        Risk = "safe"        // nothing stops, and nothing is lost
	Disruptive  Risk = "disruptive"  // something may be down or unprotected for a time
	Destructive Risk = "destructive" // something is lost for good, and the summary says what
)

// Check describes one check.
type Check struct {
	ID          string `json:"id"`
	Group       string `json:"group"`
	Summary     string `json:"summary"`
	Explanation string `json:"explanation"`
}
