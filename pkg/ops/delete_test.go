package ops

import (
	"strings"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func messageOf(err error) string {
	if err == nil {
		return ""
	}
	return err.Error()
}

func TestValidate(t *testing.T) {
	named := Selection{Names: []string{"m"}}
	for name, c := range map[string]struct {
		options Options
		want    string
	}{
		"a name":                    {Options{Selection: named}, ""},
		"a filter":                  {Options{Selection: Selection{Outdated: true}}, ""},
		"no selection":              {Options{}, "name a Machine"},
		"a blank selector":          {Options{Selection: Selection{Selector: " "}}, "name a Machine"},
		"forcing unwatched":         {Options{Selection: named, NoWait: true, Force: true}, "has to watch the deletion"},
		"replacing unwatched":       {Options{Selection: named, NoWait: true, Replace: true}, "has to wait for the successor"},
		"scaling down unwatched":    {Options{Selection: named, NoWait: true, ScaleDown: true}, ""},
		"two operations":            {Options{Selection: named, ScaleDown: true, Replace: true}, "both replaced and scaled down"},
		"every flag of a replace":   {Options{Selection: named, Replace: true, MoveFirst: true, SkipDrain: true, Force: true}, ""},
		"aborting a replace":        {Options{Selection: named, Replace: true, Abort: true}, ""},
		"aborting a deletion":       {Options{Selection: named, Abort: true}, "--abort only"},
		"aborting and moving":       {Options{Selection: named, Replace: true, Abort: true, MoveFirst: true}, "--abort only"},
		"aborting without a drain":  {Options{Selection: named, Replace: true, Abort: true, SkipDrain: true}, "--abort only"},
		"aborting and forcing":      {Options{Selection: named, Replace: true, Abort: true, Force: true}, "--abort only"},
		"no timeout":                {Options{Selection: named, Timeout: new(time.Duration(0))}, ""},
		"a negative timeout":        {Options{Selection: named, Timeout: new(-time.Second)}, "cannot be negative"},
		"a negative time to force":  {Options{Selection: named, ForceAfter: -time.Second}, "cannot be negative"},
		"failing on the unknown":    {Options{Selection: named, FailOn: model.Unknown}, ""},
		"failing on information":    {Options{Selection: named, FailOn: model.Info}, `--fail-on is "info"`},
		"a reason that is too long": {Options{Selection: named, Reason: strings.Repeat("x", 10_000)}, "reason"},
	} {
		if got := messageOf(c.options.validate()); !says(got, c.want) {
			t.Errorf("%s: got %q, want %q", name, got, c.want)
		}
	}
}
