package ending

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
)

// Words is an error's text, with plain words for a deadline of our own. What the cluster is quoted to say stays as it is.
func Words(err error) string {
	if !errors.Is(err, context.DeadlineExceeded) {
		return err.Error()
	}
	return strings.ReplaceAll(err.Error(), context.DeadlineExceeded.Error(), "the time ran out")
}

// Sprintf puts each error among the arguments in Words.
func Sprintf(format string, args ...any) string {
	args = slices.Clone(args)
	for i, arg := range args {
		if err, isError := arg.(error); isError {
			args[i] = Words(err)
		}
	}
	return fmt.Sprintf(format, args...)
}
