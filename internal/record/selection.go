package record

import (
	"regexp"
	"slices"
	"strings"
)

var (
	// selectionFlag finds where each flag of a stored Selection begins. No label or name begins with a dash.
	selectionFlag = regexp.MustCompile(`(?:^| )(-l|--phase|--node|--machineset|--zone|--older-than|--outdated)\b ?`)
	// shapingFlag matches what a marker may hand on. Whoever can annotate a set must not get to put any other flag in an admin's command.
	shapingFlag = regexp.MustCompile(`^--(move-first|wait-for-jobs|skip-drain|force-finalizers|(parallel|ignore|fail-on|timeout|force-after)=.+)$`)
)

// SelectionFlags spells the marker's Selection as the words of a command.
func (m Marker) SelectionFlags() []string {
	var words []string
	values := selectionFlag.Split(m.Selection, -1)[1:]
	for i, flag := range selectionFlag.FindAllStringSubmatch(m.Selection, -1) {
		words = append(words, flag[1])
		if flag[1] != "--outdated" {
			words = append(words, strings.TrimSpace(values[i]))
		}
	}
	return words
}

// ResumeFlags are the options and the reason of the run that left the marker.
func (m Marker) ResumeFlags() []string { return append(m.ShapingFlags(), m.Flags()...) }

// ShapingFlags are its Options, less any that this plugin would not have stored.
func (m Marker) ShapingFlags() []string {
	return slices.DeleteFunc(slices.Clone(m.Options), func(flag string) bool { return !shapingFlag.MatchString(flag) })
}
