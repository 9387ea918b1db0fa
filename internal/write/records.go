package write

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Orphan records are the only writes that need no Gate: a run that merely watches must still be able to record an instance.

// CreateRecord stores a record in a new ConfigMap.
func CreateRecord(ctx context.Context, client *kube.Client, r model.Record) error {
	data, err := record.Encode(r)
	if err != nil {
		return err
	}
	configMap := newConfigMap(record.Name(r))
	configMap.Labels = map[string]string{record.LabelOf(r): "true"}
	configMap.Data = map[string]string{record.DataKey: string(data)}
	_, err = client.Create(ctx, kube.ConfigMaps, r.Machine.Namespace, configMap)
	return kube.Explain(err, "create", "configmaps", r.Machine.Namespace)
}

// UpdateRecord replaces the record in a ConfigMap, unless that has changed since it was read.
func UpdateRecord(ctx context.Context, client *kube.Client, seen *corev1.ConfigMap, r model.Record) error {
	data, err := record.Encode(r)
	if err != nil {
		return err
	}
	labels := map[string]*string{record.PendingLabel: nil}
	labels[record.LabelOf(r)] = new("true")
	wanted := patch{
		Metadata: patchMetadata{UID: string(seen.UID), ResourceVersion: seen.ResourceVersion, Labels: labels},
		Data:     map[string]string{record.DataKey: string(data)},
	}
	_, err = client.Patch(ctx, kube.ConfigMaps, seen.Namespace, seen.Name, wanted)
	return kube.Explain(err, "patch", "configmaps", seen.Namespace)
}

// DeleteRecord deletes a record's ConfigMap, unless it has changed since it was read.
func DeleteRecord(ctx context.Context, client *kube.Client, seen *corev1.ConfigMap) error {
	unchanged := metav1.Preconditions{UID: &seen.UID, ResourceVersion: &seen.ResourceVersion}
	_, err := client.Delete(ctx, kube.ConfigMaps, seen.Namespace, seen.Name, unchanged)
	if apierrors.IsNotFound(err) {
		return nil
	}
	return kube.Explain(err, "delete", "configmaps", seen.Namespace)
}
