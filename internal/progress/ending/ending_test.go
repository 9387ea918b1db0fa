package ending

import (
	"context"
	"errors"
	"fmt"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestEndings(t *testing.T) {
	findings := []model.Finding{{Check: "b"}, {Check: "a"}, {Check: "b"}}
	for _, tt := range []struct {
		err     error
		kind    error
		outcome model.Outcome
		message string
	}{
		{RefusedBy(findings), ErrRefused, model.Refused, "refused by b, a"},
		{RefusedLater(findings), ErrRefused, model.Refused, "refused by b, a, which arose after the plan was made"},
		{fmt.Errorf("wrapped: %w", Pending("%d left", 2)), ErrUnfinished, model.Pending, "2 left"},
		{CalledOff("no room"), ErrUnfinished, model.Failed, "no room"},
		{Skipped("gone"), nil, model.Skipped, "gone"},
		{errors.New("broken"), ErrFailed, model.Failed, "broken"},
	} {
		if got := Of(tt.err); !errors.Is(Worst(got), tt.kind) || got.Outcome != tt.outcome || got.Error() != tt.message {
			t.Errorf("%s: got %#v", tt.message, got)
		}
	}
}

func TestWorst(t *testing.T) {
	mildestFirst := []error{nil, ErrUnfinished, ErrNotConfirmed, ErrRefused, ErrFailed, context.Canceled}
	for i, worse := range mildestFirst {
		for _, milder := range mildestFirst[:i+1] {
			if got := Worst(milder, worse, milder); !errors.Is(got, worse) {
				t.Errorf("of %v and %v: got %v", milder, worse, got)
			}
		}
	}
}
