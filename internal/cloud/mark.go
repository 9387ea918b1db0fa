package cloud

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
)

const owned = "owned"

// Mark is a tag with the value "owned", whose key is a prefix and a cluster's infraID.
type Mark struct {
	// prefixes are today's, and then those of older releases.
	prefixes []string
	InfraID  string
}

// NewMark takes today's prefix first.
func NewMark(infraID string, prefixes ...string) Mark { return Mark{prefixes, infraID} }

// Key is the tag's key today.
func (m Mark) Key() string { return m.prefixes[0] + m.InfraID }

// Proof words the mark among these tags; empty if they lack it.
func (m Mark) Proof(tags map[string]string) string {
	for _, prefix := range m.prefixes {
		if tags[prefix+m.InfraID] == owned {
			return "tag " + prefix + m.InfraID + "=" + owned
		}
	}
	return ""
}

// On is true of tags that bear the mark.
func (m Mark) On(tags map[string]string) bool { return m.Proof(tags) != "" }

// Foreign is true of tags that bear another cluster's mark instead.
func (m Mark) Foreign(tags map[string]string) bool {
	for key, value := range tags {
		if value == owned && slices.ContainsFunc(m.prefixes, func(prefix string) bool { return strings.HasPrefix(key, prefix) }) {
			return !m.On(tags)
		}
	}
	return false
}

// Prove refuses an instance without the mark.
func (m Mark) Prove(instance Instance) (string, error) {
	if !m.On(instance.Tags) {
		return "", ending.Refused("%s does not carry the tag %s=%s, so it is not this cluster's", instance.ID, m.Key(), owned)
	}
	return m.Proof(instance.Tags), nil
}
