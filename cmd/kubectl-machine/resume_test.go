package main

import (
	"testing"

	"github.com/spf13/pflag"
)

func TestRepeatedFlagsParseAsTheyWereGiven(t *testing.T) {
	parse := func(words ...string) (flags *pflag.FlagSet, reason *string, scaleDown *bool) {
		flags = pflag.NewFlagSet("delete", pflag.ContinueOnError)
		reason, scaleDown = flags.String("reason", "unset", ""), flags.Bool("scale-down", false, "")
		if err := flags.Parse(words); err != nil {
			t.Fatal(err)
		}
		return flags, reason, scaleDown
	}
	for _, given := range []string{"", "true", "--scale-down", "two words"} {
		flags, _, _ := parse("--reason", given, "--scale-down")
		var words []string
		flags.Visit(func(flag *pflag.Flag) { words = append(words, flagWord(flag)) })
		if _, reason, scaleDown := parse(words...); *reason != given || !*scaleDown {
			t.Errorf("%q was repeated as %q", given, words)
		}
	}
}
