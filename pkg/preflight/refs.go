package preflight

import (
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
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

func controllerRef(s *facts.Snapshot) model.Ref {
	return deploymentRef(s.Controller.Namespace, s.Controller.Deployment)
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

func namespaceRef(s *facts.Snapshot) model.Ref {
	return model.Ref{Kind: "Namespace", Name: s.Namespace}
}

func budgetRefs(d *drain.Displaced) []model.Ref {
	var refs []model.Ref
	for _, pdb := range d.Budgets {
		refs = append(refs, budgetRef(pdb))
	}
	return refs
}
