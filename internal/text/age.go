package text

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"time"
)

const day = 24 * time.Hour

var (
	daysAndRest = regexp.MustCompile(`^(?:(\d{1,5})d)?(.*)$`)
	errAge      = errors.New("give an age above zero, such as 90m, 36h or 30d")
)

// ParseAge reads a duration that may begin with days, as in kubectl's AGE column.
func ParseAge(s string) (time.Duration, error) {
	parts := daysAndRest.FindStringSubmatch(s)
	if parts == nil {
		return 0, errAge
	}
	days, _ := strconv.Atoi(parts[1]) // none without them
	rest, err := time.ParseDuration(parts[2])
	age := time.Duration(days)*day + rest
	if err != nil && parts[2] != "" || rest < 0 || age <= 0 {
		return 0, errAge
	}
	return age, nil
}

// Age spells an age exactly, in one unit.
func Age(age time.Duration) string {
	switch {
	case age%day == 0:
		return fmt.Sprintf("%dd", age/day)
	case age%time.Hour == 0:
		return fmt.Sprintf("%dh", age/time.Hour)
	case age%time.Minute == 0:
		return fmt.Sprintf("%dm", age/time.Minute)
	}
	return age.String()
}
