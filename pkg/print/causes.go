package print

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// cause is an entry, and the findings that only follow from it.
type cause struct {
	entry        entry
	consequences entry
}

// fold puts each consequence under its root. Among equally bad causes, one with consequences comes first.
func fold(findings []model.Finding) []cause {
	var roots []model.Finding
	following := map[model.Cause]entry{}
	for _, f := range findings {
		if root := rootOf(findings, f); root != nameOf(f) {
			following[root] = append(following[root], f)
		} else {
			roots = append(roots, f)
		}
	}
	var causes []cause
	for _, e := range group(roots) {
		c := cause{entry: e}
		for _, f := range e {
			c.consequences = append(c.consequences, following[nameOf(f)]...)
			delete(following, nameOf(f))
		}
		causes = append(causes, c)
	}
	slices.SortStableFunc(causes, func(a, b cause) int {
		if worse := b.entry[0].Severity.Compare(a.entry[0].Severity); worse != 0 {
			return worse
		}
		return len(b.consequences) - len(a.consequences)
	})
	return causes
}

func nameOf(f model.Finding) model.Cause { return model.Cause{Check: f.Check, Object: f.Object} }

// rootOf follows a finding's causes as far as they are among these.
func rootOf(findings []model.Finding, f model.Finding) model.Cause {
	start := nameOf(f)
	for range findings {
		if f.CausedBy == nil {
			return nameOf(f)
		}
		i := slices.IndexFunc(findings, func(other model.Finding) bool { return nameOf(other) == *f.CausedBy })
		if i < 0 {
			return nameOf(f)
		}
		f = findings[i]
	}
	return start // causes in a circle fold nothing
}

func (p *Printer) cause(c cause) {
	p.write("\n")
	p.describe(c.entry, true)
	var parts []string
	for _, check := range c.consequences.distinct(checkOf) {
		same := slices.DeleteFunc(slices.Clone(c.consequences), func(f model.Finding) bool { return f.Check != check })
		parts = append(parts, check+" ("+text.List(same.distinct(objectName))+")")
	}
	if len(parts) > 0 {
		p.paragraph(findingIndent, "Hence also: "+strings.Join(parts, ", ")+".")
	}
	p.advise(c.entry)
}
