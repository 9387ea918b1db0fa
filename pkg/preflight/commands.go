package preflight

import (
	"encoding/json"
	"fmt"
	"slices"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/drain"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func podRef(pod *corev1.Pod) model.Ref {
	return model.Ref{Kind: "Pod", Namespace: pod.Namespace, Name: pod.Name}
}

func budgetRef(pdb *policyv1.PodDisruptionBudget) model.Ref {
	return model.Ref{APIGroup: policyv1.GroupName, Kind: "PodDisruptionBudget", Namespace: pdb.Namespace, Name: pdb.Name}
}

func hookRef(hook facts.Hook) model.Ref {
	if hook.Stage == facts.StagePreDrainHook {
		return model.Ref{Kind: "PreDrainHook", Name: hook.Name}
	}
	return model.Ref{Kind: "PreTerminateHook", Name: hook.Name}
}

func podRefs(pods []*drain.Displaced) []model.Ref {
	var refs []model.Ref
	for _, d := range pods {
		refs = append(refs, podRef(d.Pod))
	}
	return refs
}

func paths(refs []model.Ref) string {
	var all []string
	for _, ref := range refs {
		all = append(all, ref.Path())
	}
	return text.List(all)
}

// listMachines returns their names as a phrase, and their references.
func listMachines(machines []*facts.Machine) (string, []model.Ref) {
	var all []string
	var refs []model.Ref
	for _, m := range machines {
		all, refs = append(all, m.Name), append(refs, m.Ref)
	}
	return text.List(all), refs
}

func controllerRef(s *facts.Snapshot) model.Ref {
	return model.Ref{APIGroup: "apps", Kind: "Deployment", Namespace: s.Controller.Namespace, Name: s.Controller.Deployment}
}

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
func nudge(s *facts.Snapshot, m *facts.Machine) string {
	return s.CLI.On("annotate", m.Ref, "--overwrite", record.RetryKey+"="+strconv.FormatInt(s.Time.Unix(), 10))
}

// deleteOption says what a deletion loses.
func deleteOption(s *facts.Snapshot, summary string, m model.Ref, flags ...string) remedy.Option {
	return remedy.Destructive(summary+"; its instance and local data go with it", s.CLI.OnMachine("delete", m, flags...))
}

// removeHook is never offered for one that is or may be etcd's.
func removeHook(s *facts.Snapshot, m *facts.Machine, hook facts.Hook) remedy.Option {
	if hook.MayGuardEtcd() {
		return remedy.Option{}
	}
	option := remedy.Destructive("If its owner is gone for good, remove hook " + hook.Name +
		"; whatever the owner was to save or clean up is lost with the instance")
	if hook.Annotation != "" {
		return unannotate(s, option, m.Ref, m.Annotations, hook.Annotation)
	}
	list := "/spec/lifecycleHooks/preTerminate"
	if hook.Stage == facts.StagePreDrainHook {
		list = "/spec/lifecycleHooks/preDrain"
	}
	sameStage := slices.DeleteFunc(slices.Clone(m.Hooks), func(h facts.Hook) bool { return h.Stage != hook.Stage })
	return option.Then(s.CLI.On("patch", m.Ref, removeItem(list, slices.Index(sameStage, hook), "/name", hook.Name)...))
}
