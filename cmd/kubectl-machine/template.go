package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/client-go/util/jsonpath"
)

// templateFormats are kubectl's, each followed by a template or the name of its file.
var templateFormats = []string{"jsonpath=", "jsonpath-as-json=", "jsonpath-file=", "go-template=", "go-template-file="}

var errTemplate = errors.New("the template failed")

// template renders the document that -o json would print.
type template struct{ printer printers.ResourcePrinter }

func parseTemplate(format, source string) (*template, error) {
	if source == "" {
		return nil, fmt.Errorf("give a template or its file after %s=", format)
	}
	language, inFile := strings.CutSuffix(format, "-file")
	if inFile {
		data, err := os.ReadFile(source)
		if err != nil {
			return nil, err
		}
		source = string(data)
	}
	if language == "go-template" {
		printer, err := printers.NewGoTemplatePrinter([]byte(source))
		if err != nil {
			return nil, err
		}
		printer.AllowMissingKeys(true)
		return &template{printer}, nil
	}
	printer, err := printers.NewJSONPathPrinter(source)
	if err != nil {
		return nil, err
	}
	printer.AllowMissingKeys(true)
	printer.EnableJSONOutput(language == "jsonpath-as-json")
	return &template{printer}, checkKeywords(source)
}

// checkKeywords finds the slips, such as {items} for {.items}, that JSONPath would report only once the work is done.
func checkKeywords(source string) error {
	parsed, err := jsonpath.Parse("output", source)
	if err != nil {
		return err
	}
	openRanges := 0
	for _, action := range parsed.Root.Nodes {
		list, isList := action.(*jsonpath.ListNode)
		if !isList {
			continue
		}
		for _, node := range list.Nodes {
			switch word, isWord := node.(*jsonpath.IdentifierNode); {
			case !isWord:
			case word.Name == "range":
				openRanges++
			case word.Name != "end":
				return fmt.Errorf("unrecognized identifier %s; a field begins with a dot", word.Name)
			case openRanges == 0:
				return errors.New("{end} has no {range}")
			default:
				openRanges--
			}
		}
	}
	return nil
}

func (t *template) render(out io.Writer, document map[string]any) (err error) {
	defer func() { // JSONPath panics on some paths within an empty range
		if cause := recover(); cause != nil {
			err = fmt.Errorf("%w: %v", errTemplate, cause)
		}
	}()
	if err := t.printer.PrintObj(&unstructured.Unstructured{Object: document}, out); err != nil {
		cause, _, _ := strings.Cut(err.Error(), ". Printing more information") // which is the whole document
		return fmt.Errorf("%w: %s", errTemplate, cause)
	}
	return nil
}
