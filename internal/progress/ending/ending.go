// Package ending holds the ways in which an operation ends short of success.
package ending

import (
	"context"
	"errors"
	"slices"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// The kinds of ending, each with an exit code of its own.
var (
	ErrRefused      = errors.New("refused")
	ErrNotConfirmed = errors.New("not confirmed")
	ErrUnfinished   = errors.New("not finished")
	ErrFailed       = errors.New("failed")
)

// Error is how the operation on one Machine or instance ended.
type Error struct {
	Kind    error
	Outcome model.Outcome
	Message string
	// Findings are those that arose after the plan was made.
	Findings []model.Finding
	// RefusedBy holds the IDs of the checks that have refused it.
	RefusedBy []string
	TimedOut  bool
}

func (e *Error) Error() string { return e.Message }
func (e *Error) Unwrap() error { return e.Kind }

// Refused is a refusal that no flag overrides.
func Refused(format string, args ...any) *Error {
	return &Error{Kind: ErrRefused, Outcome: model.Refused, Message: Sprintf(format, args...)}
}

// RefusedBy is a refusal by these errors.
func RefusedBy(findings []model.Finding) *Error {
	var checks []string
	for _, f := range findings {
		if !slices.Contains(checks, f.Check) {
			checks = append(checks, f.Check)
		}
	}
	refusal := Refused("refused by %s", text.List(checks))
	refusal.RefusedBy = checks
	return refusal
}

// RefusedLater is a refusal by errors that the confirmed plan did not have.
func RefusedLater(findings []model.Finding) *Error {
	refusal := RefusedBy(findings)
	refusal.Message += ", which arose after the plan was made"
	refusal.Findings = findings
	return refusal
}

// Pending is an operation that goes on in the cluster, or waits to be resumed.
func Pending(format string, args ...any) *Error {
	return &Error{Kind: ErrUnfinished, Outcome: model.Pending, Message: Sprintf(format, args...)}
}

// CalledOff is an operation that was given up, with its Machine untouched.
func CalledOff(format string, args ...any) *Error {
	return &Error{Kind: ErrUnfinished, Outcome: model.Failed, Message: Sprintf(format, args...)}
}

// Skipped is an operation that is no longer wanted. It fails nothing.
func Skipped(format string, args ...any) *Error {
	return &Error{Outcome: model.Skipped, Message: Sprintf(format, args...)}
}

// Of makes an ending of any error.
func Of(err error) *Error {
	var known *Error
	if errors.As(err, &known) {
		return known
	}
	return &Error{Kind: ErrFailed, Outcome: model.Failed, Message: Words(err)}
}

// Worst picks the kind that decides the exit code; nil if all went well.
func Worst(errs ...error) error {
	for _, kind := range []error{context.Canceled, ErrFailed, ErrRefused, ErrNotConfirmed, ErrUnfinished} {
		if errors.Is(errors.Join(errs...), kind) {
			return kind
		}
	}
	return nil
}
