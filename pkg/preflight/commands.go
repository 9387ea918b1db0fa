package preflight

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func controllerLog(s *facts.Snapshot) string {
	return s.CLI.On("logs", controllerRef(s), "-c", s.Controller.Container, "--tail=100")
}

// jsonOf is for patches, which hold only what JSON can.
func jsonOf[T any](value T) string {
	data, _ := json.Marshal(value)
	return string(data)
}

func mergePatch(patch string) []string { return []string{"--type=merge", "-p", patch} }

// removeItem is a patch that removes a list's item only if it is still the one that was seen.
func removeItem(list string, index int, field, value string) []string {
	path := fmt.Sprintf("%s/%d", list, index)
	patch := fmt.Sprintf(`[{"op":"test","path":"%s%s","value":%s},{"op":"remove","path":"%s"}]`, path, field, jsonOf(value), path)
	return []string{"--type=json", "-p", patch}
}

// removeFinalizers goes from the last to the first, so that each index still holds.
func removeFinalizers(s *facts.Snapshot, object model.Ref, finalizers []string) []string {
	var steps []string
	for i, finalizer := range slices.Backward(finalizers) {
		steps = append(steps, s.CLI.On("patch", object, removeItem("/metadata/finalizers", i, "", finalizer)...))
	}
	return steps
}

// unannotate completes an option with the removal of annotations that have these values, and with its undo.
func unannotate(s *facts.Snapshot, option remedy.Option, object model.Ref, values map[string]string, keys ...string) remedy.Option {
	var remove, restore []string
	for _, key := range keys {
		remove = append(remove, key+"-")
		restore = append(restore, key+"="+values[key])
	}
	return option.Then(s.CLI.On("annotate", object, remove...)).UndoneBy(s.CLI.On("annotate", object, restore...))
}

func setCordon(s *facts.Snapshot, node string, cordoned bool) string {
	return s.WorkloadCLI.On("patch", model.NodeRef(node), "-p", fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned))
}

// nudge updates a Machine, since after failures its controller may sleep for a quarter of an hour.
func nudge(s *facts.Snapshot, m *facts.Machine) string { return nudgeObject(s, m.Ref) }

func nudgeObject(s *facts.Snapshot, object model.Ref) string {
	return s.CLI.On("annotate", object, "--overwrite", record.RetryKey+"="+strconv.FormatInt(s.Time.Unix(), 10))
}

// deleteOption says what a deletion loses.
func deleteOption(s *facts.Snapshot, summary string, m model.Ref, flags ...string) remedy.Option {
	return remedy.Destructive(summary+"; its instance and local data go with it", s.CLI.OnMachine("delete", m, flags...))
}

// operationCommand runs an operation on these Machines, or without any on what the flags select.
func operationCommand(s *facts.Snapshot, operation model.Operation, flags []string, machines ...model.Ref) string {
	words := []string{"delete"}
	if operation == model.Replace {
		words = []string{"replace"}
	}
	for _, m := range machines {
		words = append(words, m.Name)
	}
	words = append(words, "-n", s.Namespace)
	if operation == model.ScaleDown {
		words = append(words, "--scale-down")
	}
	return s.CLI.Plugin(append(words, flags...)...)
}
