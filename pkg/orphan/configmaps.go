package orphan

import (
	"context"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/client-go/util/retry"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/write"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

type configMaps struct{ client *kube.Client }

func (c *configMaps) query(ctx context.Context, namespace string) ([]*corev1.ConfigMap, error) {
	var all []*corev1.ConfigMap
	for _, label := range record.Labels {
		list, err := c.client.List(ctx, kube.Query{Resource: kube.ConfigMaps, Namespace: namespace, Labels: label})
		if err != nil {
			return all, kube.Explain(err, "list", "configmaps", namespace)
		}
		for _, item := range list.Items {
			if configMap, ok := item.(*corev1.ConfigMap); ok {
				all = append(all, configMap)
			}
		}
	}
	return all, nil
}

func (c *configMaps) list(ctx context.Context, namespaces []string) (records []model.Record, problems []error) {
	all, err := c.query(ctx, "")
	if apierrors.IsForbidden(err) && len(namespaces) > 0 {
		for _, namespace := range namespaces {
			more, err := c.query(ctx, namespace)
			all = append(all, more...)
			if err != nil {
				problems = append(problems, err)
			}
		}
	} else if err != nil {
		problems = append(problems, err)
	}
	for _, configMap := range all {
		if r, err := record.FromConfigMap(configMap); err != nil {
			problems = append(problems, err)
		} else {
			records = append(records, r)
		}
	}
	return records, problems
}

// holding returns the ConfigMaps that hold this record, under whatever name.
func (c *configMaps) holding(ctx context.Context, r model.Record) ([]*corev1.ConfigMap, error) {
	all, err := c.query(ctx, r.Machine.Namespace)
	var same []*corev1.ConfigMap
	for _, configMap := range all {
		if stored, err := record.FromConfigMap(configMap); err == nil && record.Same(stored, r) {
			same = append(same, configMap)
		}
	}
	return same, err
}

// save goes round again when another admin, or a lost reply, got there first.
func (c *configMaps) save(ctx context.Context, r model.Record) error {
	retriable := func(err error) bool {
		overtaken := apierrors.IsAlreadyExists(err) || apierrors.IsConflict(err)
		mayPass := overtaken || kube.Transient(err)
		return mayPass && ctx.Err() == nil
	}
	err := retry.OnError(retry.DefaultBackoff, retriable, func() error { return c.put(ctx, r) })
	if apierrors.IsAlreadyExists(err) {
		return fmt.Errorf("leaving ConfigMap %s/%s alone: it is damaged, newer or not this record", r.Machine.Namespace, record.Name(r))
	}
	return err
}

func (c *configMaps) put(ctx context.Context, r model.Record) error {
	existing, _ := c.holding(ctx, r) // the right to create is enough for a first record
	if len(existing) == 0 {
		return write.CreateRecord(ctx, c.client, r)
	}
	earlier, _ := record.FromConfigMap(existing[0])
	if !record.MayReplace(r, earlier) {
		return nil
	}
	return write.UpdateRecord(ctx, c.client, existing[0], record.Completed(r, earlier))
}

func (c *configMaps) forget(ctx context.Context, namespace string, picks func(stored model.Record) bool) error {
	all, err := c.query(ctx, namespace)
	for _, configMap := range all {
		if stored, damage := record.FromConfigMap(configMap); damage != nil || !picks(stored) {
			continue
		}
		if err := write.DeleteRecord(ctx, c.client, configMap); err != nil {
			return err
		}
	}
	return err
}
