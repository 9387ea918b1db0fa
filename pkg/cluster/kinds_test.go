package cluster

import (
	"fmt"
	"go/ast"
	"go/parser"
	"go/token"
	"go/types"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
)

func TestEveryKindOfEvidenceHasOneRow(t *testing.T) {
	rows := map[facts.Evidence]int{}
	for _, row := range kinds() {
		rows[row.evidence]++
	}
	for name, evidence := range declaredEvidence(t) {
		if rows[evidence] != 1 {
			t.Errorf("facts.%s needs one row of its own in kinds.go, and has %d", name, rows[evidence])
		}
		delete(rows, evidence)
	}
	for evidence := range rows {
		t.Errorf("the row for %q has no constant in internal/facts", evidence)
	}
}

// declaredEvidence returns, by name, the string constants of internal/facts that are of the type Evidence or are named so.
func declaredEvidence(t *testing.T) map[string]facts.Evidence {
	paths, _ := filepath.Glob("../../internal/facts/*.go") // the pattern is valid
	declared := map[string]facts.Evidence{}
	for _, path := range paths {
		file, err := parser.ParseFile(token.NewFileSet(), path, nil, parser.SkipObjectResolution)
		if err != nil {
			t.Fatal(err)
		}
		for node := range ast.Preorder(file) {
			spec, isValue := node.(*ast.ValueSpec)
			if !isValue {
				continue
			}
			for i, value := range spec.Values {
				name := spec.Names[i].Name
				isEvidence := fmt.Sprint(spec.Type) == "Evidence" || strings.HasPrefix(name, "Evidence")
				if isEvidence {
					text, _ := strconv.Unquote(types.ExprString(value)) // anything but a literal then lacks a row
					declared[name] = facts.Evidence(text)
				}
			}
		}
	}
	return declared
}
