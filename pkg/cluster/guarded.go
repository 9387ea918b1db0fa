package cluster

import (
	"context"
	"fmt"
	"slices"
	"strings"

	admissionv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const infraGroup = "infrastructure.cluster.x-k8s.io"

// APIGroups are those of the Machine APIs that the client reads.
func (c *Client) APIGroups() []string {
	var groups []string
	for _, a := range c.adapters {
		groups = append(groups, a.machines().Group)
	}
	return groups
}

// CheckPolicies fails unless a live cluster serves admission policies.
func (c *Client) CheckPolicies(ctx context.Context) error {
	resources, err := c.live.Resources(ctx, admissionv1.SchemeGroupVersion.String())
	if err != nil {
		return kube.Explain(err, "discover", admissionv1.GroupName, "")
	}
	if !slices.ContainsFunc(resources, func(r metav1.APIResource) bool { return r.Kind == "ValidatingAdmissionPolicy" }) {
		return fmt.Errorf("%s is too old for admission policies, which need Kubernetes 1.30 or OpenShift 4.17", c.config.REST.Host)
	}
	return nil
}

// InfraGroups are the API groups that hold the InfraMachines of an API: the usual ones, and any that its Machines name.
func (c *Client) InfraGroups(ctx context.Context, apiGroup string) ([]string, error) {
	if apiGroup != api.ClusterAPI.Group {
		return nil, nil
	}
	groups := []string{infraGroup}
	for _, served := range c.groups {
		if strings.HasSuffix(served.Name, "."+infraGroup) || served.Name == "rke-machine.cattle.io" {
			groups = append(groups, served.Name)
		}
	}
	fleet, err := c.WholeFleet(ctx)
	if err != nil {
		return nil, err
	}
	for _, site := range fleet.Sites {
		view, err := site.Read(ctx, model.Intent{})
		if err != nil {
			return nil, err
		}
		groups = append(groups, infraGroupsOf(view.Snapshot())...)
	}
	return slices.Compact(slices.Sorted(slices.Values(groups))), nil
}

func infraGroupsOf(s *facts.Snapshot) []string {
	var groups []string
	for _, m := range s.Machines {
		if m.Infra != nil {
			groups = append(groups, m.Infra.APIGroup)
		}
	}
	return groups
}
