// Package shop sets up the cluster of the demo, and the situation on each page of the manual.
package shop

import (
	"fmt"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// The Machines and sets that the demo names.
const (
	Set      = sandbox.InfraID + "-worker-a"
	Healthy  = Set + "-9fz4t"
	Database = Set + "-m2c8d"
	Stuck    = Set + "-x7q5w"
	Resized  = sandbox.InfraID + "-worker-b"
	cached   = Resized + "-4kp7n"
)

// newShop has one healthy worker, one that a budget pins, one whose deletion is stuck, and a set whose instance type has been changed.
func newShop(t sandbox.T, plane *sandbox.Plane) *sandbox.OpenShift {
	c := sandbox.NewOpenShift(t, plane)
	c.ManageControlPlane()
	c.AddSet(Set, Healthy, Database, Stuck)
	c.AddSet(Resized, cached, Resized+"-t6hb2")
	c.Patch(sandbox.Set(Resized), `{"spec":{"template":{"spec":{"providerSpec":{"value":{"instanceType":"m7i.2xlarge"}}}}}}`)
	c.Annotate(Stuck, standin.DeleteError, "OperationNotPermitted: the instance may not be terminated; modify its 'disableApiTermination' attribute")
	c.Delete(sandbox.Machine(Stuck))
	c.AwaitPhase(Stuck, machinev1.PhaseDeleting)
	sandbox.Eventually(t, "the set has made a successor", func() bool { return len(c.Members(Set)) == 3 })
	c.AwaitRunning(c.Members(Set)...)
	sandbox.Eventually(t, "the successor is Ready", func() bool {
		for _, name := range c.Members(Set) {
			if node := sandbox.Node(sandbox.NodeOf(name)); !c.Exists(node) || !standin.NodeReady(node) {
				return false
			}
		}
		return true
	})

	for i, app := range []string{"web", "cart", "search"} {
		c.Deploy(app, 3, "any", func(pod *corev1.PodTemplateSpec) {
			pod.Annotations[sandbox.StopsAfter], pod.Spec.TopologySpreadConstraints = fmt.Sprintf("%ds", i+1), nil
		})
		c.Protect(app, app, 1)
	}
	c.Deploy("cache", 1, sandbox.NodeOf(cached))
	c.Deploy("postgres", 1, sandbox.NodeOf(Database))
	c.Patch(sandbox.NewDeployment(sandbox.AppNamespace, "postgres", 1), `{"spec":{"strategy":{"type":"Recreate","rollingUpdate":null}}}`)
	c.Protect("postgres", "postgres", 1)
	return c
}
