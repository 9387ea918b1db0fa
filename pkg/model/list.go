package model

import "time"

// Listed is one Machine in a list of the fleet.
type Listed struct {
	// Machine is zero for a Node that has none.
	Machine      Ref       `json:"machine,omitzero"`
	Set          string    `json:"set"`
	Zone         string    `json:"zone"`
	InstanceType string    `json:"instanceType"`
	InstanceID   string    `json:"instanceID"`
	Phase        string    `json:"phase"`
	Node         string    `json:"node"`
	NodeStatus   string    `json:"nodeStatus"`
	CreatedAt    time.Time `json:"createdAt,omitzero"`
	// Outdated is empty for a Machine that is as its set makes them now.
	Outdated []Drift `json:"outdated"`
	// Age is by the server's clock, or at the capture.
	Age time.Duration `json:"-"`
	// Drain is nil unless it was asked for.
	Drain *Outlook `json:"drain,omitempty"`
}

// Outlook is whether a Machine could go now, judged alone.
type Outlook struct {
	Verdict Verdict `json:"verdict"`
	// Pods counts those to be evicted; negative if unknown.
	Pods int `json:"pods"`
	// Checks are the reasons for the verdict, worst first.
	Checks []string `json:"checks"`
}

// Verdict is what a deletion's dry run would come to.
type Verdict string

// The verdicts.
const (
	VerdictOK      Verdict = "ok"
	VerdictWarning Verdict = "warning"
	VerdictUnknown Verdict = "unknown"
	VerdictRefused Verdict = "refused"
)

// Drift is one field in which a Machine differs from what its set makes now.
type Drift struct {
	Field string `json:"field"`
	From  string `json:"from"`
	To    string `json:"to"`
}
