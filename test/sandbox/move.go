package sandbox

import (
	"slices"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Move does what clusterctl move does, but within one management cluster: the same objects come back with new UIDs.
func (c *ClusterAPI) Move() {
	c.T.Helper()
	infra := standin.InfraClusterKind // the webhook lets no Cluster be changed that has none
	c.createFrom(infra, CAPINamespace, CAPICluster, "{}")
	c.Patch(CAPIClusterObject(), `{"spec":{"paused":true,"infrastructureRef":{"apiGroup":%q,"kind":%q,"name":%q}}}`, infra.Group, infra.Kind, CAPICluster)
	objects := c.pausedObjects()
	for _, object := range slices.Backward(objects) {
		c.Patch(object.DeepCopy(), `{"metadata":{"annotations":{"clusterctl.cluster.x-k8s.io/delete-for-move":""}}}`)
		c.Delete(object.DeepCopy())
		Must(c.T, client.IgnoreNotFound(c.Client.Patch(c.T.Context(), object.DeepCopy(), mergePatch(`{"metadata":{"finalizers":null}}`, nil))))
		Eventually(c.T, object.GetName()+" is gone", func() bool { return !c.Exists(object.DeepCopy()) })
	}
	renewed := map[types.UID]types.UID{}
	for _, object := range objects {
		owners, old := object.GetOwnerReferences(), object.GetUID()
		for i, owner := range owners {
			if uid, moved := renewed[owner.UID]; moved {
				owners[i].UID = uid
			}
		}
		object.SetOwnerReferences(owners)
		object.SetResourceVersion("")
		c.Create(object)
		renewed[old] = object.GetUID()
	}
	c.Patch(CAPIClusterObject(), `{"spec":{"paused":false}}`)
	for _, object := range objects {
		c.Patch(object, `{"metadata":{"annotations":{"sandbox.test/nudge":%q}}}`, object.GetUID())
		if m := CAPIMachine(object.GetName()); object.GetKind() == "Machine" {
			Eventually(c.T, m.Name+" has its Node again", func() bool { return c.Exists(m) && m.Status.NodeRef.Name != "" })
		}
	}
}

// pausedObjects returns the pools and their Machines, owners first.
func (c *ClusterAPI) pausedObjects() []*unstructured.Unstructured {
	core := clusterv1.GroupVersion.WithKind
	var objects []*unstructured.Unstructured
	for _, kind := range []schema.GroupVersionKind{core("MachineDeployment"), core("MachineSet"), core("Machine"), standin.InfraKind} {
		list := &unstructured.UnstructuredList{}
		list.SetGroupVersionKind(kind)
		Must(c.T, c.Client.List(c.T.Context(), list, client.HasLabels{poolLabel}))
		for i := range list.Items {
			objects = append(objects, &list.Items[i])
		}
	}
	return objects
}
