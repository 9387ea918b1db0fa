package ops

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

// nodeHint is empty unless --node names no Machine's Node.
func (s Selection) nodeHint(all overviews) string {
	if s.Node == "" {
		return ""
	}
	var known []string
	stray, unread := false, false
	for _, overview := range all {
		for _, m := range overview.Machines {
			if m.Name == s.Node && m.Node != s.Node {
				return fmt.Sprintf("%s is a Machine, not a Node; give its name without --node.", s.Node)
			}
			known = append(known, m.Node)
		}
		stray = stray || overview.Nodes[s.Node] != nil
		unread = unread || overview.Unread(facts.EvidenceNodes, "") != ""
	}
	switch {
	case slices.Contains(known, s.Node):
		return ""
	case stray:
		return "That Node exists, but none of these Machines has it."
	case unread:
		return sentence(suggest("The Nodes could not be read", s.Node, known))
	}
	return sentence(suggest(fmt.Sprintf("There is no Node %q", s.Node), s.Node, known))
}

// zoneHint is empty unless --zone names a zone without Machines.
func (s Selection) zoneHint(all overviews) string {
	var zones []string
	for _, overview := range all {
		for _, m := range overview.Machines {
			zones = append(zones, cmp.Or(overview.ZoneOf(m), "unknown"))
		}
	}
	if s.Zone == "" || len(zones) == 0 || slices.Contains(zones, s.Zone) {
		return ""
	}
	slices.Sort(zones)
	return "Their zones are " + text.List(slices.Compact(zones)) + "."
}

func suggest(message, word string, known []string) string {
	slices.Sort(known)
	if near := text.Nearest(word, slices.Compact(known)); near != "" {
		return message + "; did you mean " + near + "?"
	}
	return message
}

func sentence(words string) string {
	if strings.HasSuffix(words, "?") {
		return words
	}
	return words + "."
}

func (inv *inventory) nothingFound(selection Selection) string {
	where := "any namespace"
	if namespaces := text.List(inv.namespaces()); namespaces != "" {
		where = "namespace " + namespaces
	}
	if selection.filter() != "" {
		return strings.TrimSpace("No Machine in " + where + " matches " + selection.filter() + ". " + inv.hint)
	}
	return "Found no Machine in " + where + "."
}
