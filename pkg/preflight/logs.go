package preflight

import (
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// openShiftOperators are the controllers of OpenShift's other kinds.
var openShiftOperators = map[string]struct{ namespace, deployment, container string }{
	"MachineSet":             {"openshift-machine-api", "machine-api-controllers", "machineset-controller"},
	"ControlPlaneMachineSet": {"openshift-machine-api", "control-plane-machine-set-operator", ""},
	"BareMetalHost":          {"openshift-machine-api", "metal3-baremetal-operator", ""},
	"CredentialsRequest":     {"openshift-cloud-credential-operator", "cloud-credential-operator", "cloud-credential-operator"},
	"Etcd":                   {"openshift-etcd-operator", "etcd-operator", ""},
}

const providerLabel = "cluster.x-k8s.io/provider"

// providerRoles are the beginnings of the labels of Cluster API's providers, by the group of their kinds.
var providerRoles = map[string]string{
	"infrastructure.cluster.x-k8s.io": "infrastructure-",
	"bootstrap.cluster.x-k8s.io":      "bootstrap-",
	"controlplane.cluster.x-k8s.io":   "control-plane-",
	"ipam.cluster.x-k8s.io":           "ipam-",
}

func deploymentRef(namespace, name string) model.Ref {
	return model.Ref{APIGroup: "apps", Kind: "Deployment", Namespace: namespace, Name: name}
}

// logOf is the command that shows the log of an object's controller, or else finds that controller; empty if nothing is known of it.
func logOf(s *facts.Snapshot, object model.Ref) string {
	operator, known := openShiftOperators[object.Kind]
	switch found := providerOf(s, object); {
	case object.Kind == "Machine" || object.APIGroup == api.ClusterAPI.Group:
		return controllerLog(s)
	case found != nil:
		return s.CLI.On("logs", found.Deployment, "--tail=100")
	case providerRoles[object.APIGroup] != "":
		return shell.Command(s.CLI, "get", "deployments", "--all-namespaces", "-l", providerLabel)
	case !known || !strings.HasPrefix(s.Namespace, "openshift-"):
		return ""
	case operator.container != "":
		return s.CLI.On("logs", deploymentRef(operator.namespace, operator.deployment), "-c", operator.container, "--tail=100")
	}
	return s.CLI.On("logs", deploymentRef(operator.namespace, operator.deployment), "--tail=100")
}

// providerOf is the provider whose name is in an object's kind, or the only one of its role; else nil.
func providerOf(s *facts.Snapshot, object model.Ref) *facts.ProviderController {
	role := providerRoles[object.APIGroup]
	candidates := slices.DeleteFunc(slices.Clone(s.Providers), func(p facts.ProviderController) bool {
		return role == "" || !strings.HasPrefix(p.Label, role)
	})
	for _, p := range candidates {
		if strings.Contains(strings.ToLower(object.Kind), strings.TrimPrefix(p.Label, role)) {
			return &p
		}
	}
	if len(candidates) == 1 {
		return &candidates[0]
	}
	return nil
}

// providersInUse returns those that the objects of these Machines depend on.
func providersInUse(s *facts.Snapshot, machines []*facts.Machine) []facts.ProviderController {
	witnesses := slices.Clone(s.Witnesses)
	for _, m := range machines {
		witnesses = append(witnesses, m.Chain...)
	}
	var used []facts.ProviderController
	for _, w := range witnesses {
		if p := providerOf(s, w.Ref); p != nil && !slices.Contains(used, *p) {
			used = append(used, *p)
		}
	}
	return used
}
