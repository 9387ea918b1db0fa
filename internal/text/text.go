// Package text words counts, lists and durations the same way everywhere.
package text

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/duration"
)

// Count is "1 pod" or "3 pods".
func Count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}

// List joins the first few items and counts the rest.
func List(items []string) string {
	const most = 5
	if len(items) > most {
		return fmt.Sprintf("%s and %d more", strings.Join(items[:most], ", "), len(items)-most)
	}
	return strings.Join(items, ", ")
}

// Duration is as in kubectl's AGE column.
func Duration(d time.Duration) string { return duration.HumanDuration(max(d, 0)) }

// Moment is a time in UTC, as the cluster's logs give it.
func Moment(t time.Time) string { return t.UTC().Format(time.DateTime) + " UTC" }

// Clip bounds text that comes from the cluster. It keeps both ends, since a wrapped error ends with its cause.
func Clip(s string) string {
	const most = 600
	s = strings.TrimSpace(s)
	if len(s) > most {
		return strings.ToValidUTF8(s[:most/2]+"…"+s[len(s)-most/2:], "")
	}
	return s
}

// Nearest returns the candidate that word is most likely a slip for, or "".
func Nearest(word string, candidates []string) string {
	word = strings.ToLower(word)
	best, bestDistance := "", min(3, len(word)/3)+1
	for _, candidate := range candidates {
		if d := distance(word, strings.ToLower(candidate)); d < bestDistance {
			best, bestDistance = candidate, d
		}
	}
	partial := slices.DeleteFunc(slices.Clone(candidates), func(c string) bool { return !strings.Contains(strings.ToLower(c), word) })
	if len(word) >= 3 && len(partial) == 1 {
		return cmp.Or(best, partial[0])
	}
	return best
}

// distance is the Levenshtein distance.
func distance(a, b string) int {
	row := make([]int, len(b)+1)
	for j := range row {
		row[j] = j
	}
	for i := range len(a) {
		diagonal := row[0]
		row[0] = i + 1
		for j := range len(b) {
			if a[i] != b[j] {
				diagonal++
			}
			diagonal, row[j+1] = row[j+1], min(diagonal, row[j]+1, row[j+1]+1)
		}
	}
	return row[len(b)]
}
