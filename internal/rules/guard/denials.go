package guard

import (
	"fmt"

	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

const instanceID = `dyn(oldObject).?spec.?providerID.or(dyn(oldObject).?spec.?instanceID).` +
	`or(dyn(oldObject).?status.?providerStatus.?instanceId).orValue("")`

const instance = `{variables.instance != "" ? "instance " + string(variables.instance) : "its instance, if it has one,"}`

// machineName is that of an InfraMachine's owner, or else the object's own.
const machineName = `!variables.isMachine && variables.owners.exists(o, o.kind == "Machine") ? ` +
	`string(variables.owners.filter(o, o.kind == "Machine")[0].name) : variables.name`

const hasProviderSpec = `dyn(oldObject).?spec.?providerSpec.?value.hasValue()`

func denials(traits api.Traits, hasInfra bool) []denial {
	plugin := func(verb, machine string) string {
		return fmt.Sprintf("%s machine %s {%s} -n {variables.home}", traits.CLI, verb, machine)
	}
	leak := "Without this finalizer " + instance + " may run on, with nothing left that names it. "
	force := func(machine string) string {
		return "To see what holds the deletion: " + plugin("doctor", machine) +
			". To record the instance and then force: " + plugin("delete", machine) + " --force-finalizers"
	}
	all := []denial{
		{fmt.Sprintf("variables.isMachine && %q in variables.removed", traits.Finalizer), leak + force("variables.name")},
		{
			"variables.deletes && (" + isControlPlane(traits) + ")",
			"This is a control-plane Machine, and its deletion can stop etcd. To check that first: " + plugin("replace", "variables.machine") +
				", or for no successor: " + plugin("delete", "variables.machine"),
		},
	}
	if traits.LabelPrefix != "" {
		all = append(all, hangs(traits, plugin("delete", "variables.name"))...)
	}
	if hasInfra {
		all = append(all, denial{"!variables.isMachine && " + removesProvidersFinalizer(), leak + force("variables.machine")})
	}
	return all
}

func isControlPlane(traits api.Traits) string {
	if traits.LabelPrefix != "" {
		return fmt.Sprintf(`variables.labels[?%q].orValue("") in ["master", "control-plane", "arbiter"] || `+
			`oldObject.?spec.?lifecycleHooks.?preDrain.orValue([]).exists(h, h.name == %q)`,
			traits.LabelPrefix+"machine-role", distribution.OpenShift.Hook)
	}
	return fmt.Sprintf(`%q in variables.labels || %s.exists(l, variables.labels[?l].orValue("false") != "false") || `+
		`variables.owners.exists(o, o.kind.endsWith("ControlPlane"))`, clusterv1.MachineControlPlaneLabel, list(distribution.RoleLabels()))
}

// hangs are the Machines that OpenShift's controller rejects before it would delete them. A mirror is another controller's to delete.
func hangs(traits api.Traits, command string) []denial {
	const deletes = `variables.deletes && dyn(oldObject).?status.?authoritativeAPI.orValue("") in ["", "MachineAPI"] && `
	label := traits.LabelPrefix + "cluster"
	consequence := ", so its deletion would never finish. To see how to put that right: " + command
	return []denial{
		{deletes + fmt.Sprintf(`variables.labels[?%q].orValue("") == ""`, label), "This Machine lacks the label " + label + consequence},
		{deletes + "!" + hasProviderSpec, "This Machine has no providerSpec" + consequence},
	}
}

// removesProvidersFinalizer lets an add-on's finalizer go only where the provider is known to name its own after the kind or its group.
func removesProvidersFinalizer() string {
	return fmt.Sprintf(`variables.removed.exists(f, f.contains(request.kind.group) || f.lowerAscii().contains(request.kind.kind.lowerAscii()) || `+
		`!(request.kind.kind in %s) && !(f in ["orphan", "foregroundDeletion"]))`, list(provider.InfraKinds()))
}
