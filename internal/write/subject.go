package write

import (
	"cmp"
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Subject is something that one run at a time may change. The claim on it is an annotation on its anchor.
type Subject struct {
	title  string
	anchor kube.Object
	// machine is the one that the claim is taken for.
	machine kube.Object
	// fenced is true where the writes under the claim go to that Machine, and not to the anchor.
	fenced bool
}

// Set is a set of Machines, whose anchor is the object that is resized.
func Set(scalable kube.Count, machine model.Ref) Subject {
	return Subject{title: scalable.Kind + " " + scalable.Name, anchor: scalable.Object, machine: kube.Object{Ref: machine}}
}

// ControlPlane is the one that a Machine belongs to.
// Its anchor is a ConfigMap, since no other object that the documented roles may write stands for it.
func ControlPlane(m *facts.Machine) Subject {
	name := record.ControlPlaneClaimName
	if !m.API.OwnCluster { // a namespace may hold several clusters
		name += "-" + m.Cluster
	}
	anchor := kube.Object{Ref: model.Ref{Kind: "ConfigMap", Namespace: m.Namespace, Name: name}, Resource: kube.ConfigMaps}
	return Subject{title: "the control plane", anchor: anchor, machine: kube.MachineObject(m), fenced: true}
}

// Rights are those that it takes to claim a control plane.
func (s Subject) Rights() []kube.Right {
	unnamed := s.anchor
	unnamed.Name = ""
	return []kube.Right{kube.RightTo("create", unnamed), kube.RightTo("patch", s.anchor)}
}

// read lists, since the documented roles may not get ConfigMaps. An anchor that has yet to be created has no UID.
func (s Subject) read(ctx context.Context, client *kube.Client) (kube.Object, *record.Claim, error) {
	anchor := s.anchor
	list, err := client.List(ctx, kube.Query{Resource: anchor.Resource, Namespace: anchor.Namespace, Fields: kube.Named(anchor.Name)})
	if err != nil {
		return anchor, nil, kube.Explain(err, "list", anchor.Resource.String(), anchor.Namespace)
	}
	if len(list.Items) == 0 {
		if anchor.UID != "" {
			return anchor, nil, fmt.Errorf("%s no longer exists", s.title)
		}
		return anchor, nil, nil
	}
	found := list.Items[0]
	anchor.UID = cmp.Or(anchor.UID, string(found.GetUID()))
	anchor.ResourceVersion = found.GetResourceVersion()
	if anchor.UID != string(found.GetUID()) {
		return anchor, nil, fmt.Errorf("%s has been made anew", s.title)
	}
	return anchor, record.ClaimIn(found.GetAnnotations()), nil
}

func createAnchor(ctx context.Context, client *kube.Client, anchor kube.Object, holder record.Claim) error {
	configMap := newConfigMap(anchor.Name)
	configMap.Annotations = map[string]string{record.ClaimKey: holder.Encode()}
	configMap.Data = map[string]string{
		"purpose": "Lets one run of kubectl-machine at a time delete a control-plane Machine. It is safe to delete while none runs.",
	}
	_, err := client.Create(ctx, kube.ConfigMaps, anchor.Namespace, configMap)
	return kube.Explain(err, "create", "configmaps", anchor.Namespace)
}

func newConfigMap(name string) *corev1.ConfigMap {
	configMap := &corev1.ConfigMap{}
	configMap.SetGroupVersionKind(corev1.SchemeGroupVersion.WithKind("ConfigMap"))
	configMap.Name = name
	return configMap
}
