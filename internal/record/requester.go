package record

import (
	"cmp"
	"encoding/json"
	"fmt"
	"strings"
	"unicode/utf8"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// longestReason keeps the markers of a large batch within an object's room for annotations.
const longestReason = 200

// Requester is who asked for an operation and why, for whoever meets it next.
type Requester struct {
	By  string `json:"by,omitempty"`
	Why string `json:"why,omitempty"`
}

// ValidateReason refuses a reason that would not be stored whole.
func ValidateReason(reason string) error {
	if length := utf8.RuneCountInString(reason); length > longestReason {
		return fmt.Errorf("--reason has %d characters, and may have %d", length, longestReason)
	}
	return nil
}

// RequesterOf is zero for a Machine that bears none.
func RequesterOf(m *facts.Machine) Requester {
	var requester Requester
	_ = json.Unmarshal([]byte(m.Annotations[RequestedKey]), &requester) // it only adds to a message
	return requester
}

// Encode is the annotation's value.
func (r Requester) Encode() string {
	return encode(r)
}

// Sentence is `Requested by alice: "why".`; empty if nothing is known.
func (r Requester) Sentence(verb string) string {
	if r == (Requester{}) {
		return ""
	}
	sentence := verb + " by " + text.Clip(cmp.Or(r.By, "someone"))
	if r.Why != "" {
		sentence += `: "` + text.Clip(r.Why) + `"`
	}
	return sentence + "."
}

// After adds the sentence to a message, which may be a quote that lacks its full stop.
func (r Requester) After(message, verb string) string {
	if r == (Requester{}) {
		return message
	}
	return strings.TrimSuffix(message, ".") + ". " + r.Sentence(verb)
}

// Flags hand the reason on to a run that resumes.
func (r Requester) Flags() []string {
	if r.Why == "" {
		return nil
	}
	return []string{"--reason=" + r.Why}
}
