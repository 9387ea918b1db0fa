package ops

import (
	"fmt"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/run/judge"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
	"github.com/kubectl-machine/kubectl-machine/pkg/preflight"
)

// Ignore sets aside a check's findings: all of them, or those about one object.
type Ignore struct {
	Check string
	// Object is NAMESPACE/NAME or NAME, of the Machine or of a related object.
	Object string
}

// ParseIgnore reads CHECK or CHECK=NAMESPACE/NAME.
func ParseIgnore(word string) (Ignore, error) {
	id, object, limited := strings.Cut(strings.TrimSpace(word), "=")
	if id == "all" {
		return Ignore{}, fmt.Errorf(`there is no "all": name each check that you mean to ignore`)
	}
	if limited && object == "" {
		return Ignore{}, fmt.Errorf("%q names no object after the =", word)
	}
	_, err := FindCheck(id)
	return Ignore{id, object}, err
}

// FindCheck returns the check with this ID, or an error that suggests the nearest.
func FindCheck(id string) (model.Check, error) {
	var ids []string
	for _, check := range preflight.Checks() {
		if check.ID == id {
			return check, nil
		}
		ids = append(ids, check.ID)
	}
	if near := text.Nearest(id, ids); near != "" {
		return model.Check{}, fmt.Errorf("unknown check %q; did you mean %s?", id, near)
	}
	return model.Check{}, fmt.Errorf(`unknown check %q; the "checks" command lists them`, id)
}

func (i Ignore) names(check string, ref model.Ref) bool {
	coversObject := i.Object == "" || i.Object == ref.Path() || i.Object == ref.Name
	return i.Check == check && coversObject
}

// ignores wants each pod of an error about pods to be named, since giving up one says nothing of the others.
func ignores(all []Ignore, f model.Finding) bool {
	named := func(ref model.Ref) bool {
		return slices.ContainsFunc(all, func(ignore Ignore) bool { return ignore.names(f.Check, ref) })
	}
	switch {
	case named(f.Object):
		return true
	case f.Severity == model.Error && judge.OfPodsAlone(f):
		return !slices.ContainsFunc(f.Related, func(ref model.Ref) bool { return !named(ref) })
	}
	return slices.ContainsFunc(f.Related, named)
}

// MarkIgnored marks the findings of a diagnosis that are known, whatever their severity.
func MarkIgnored(findings []model.Finding, known []Ignore) {
	for i, f := range findings {
		findings[i].Ignored = ignores(known, f)
	}
}
