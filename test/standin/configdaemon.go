package standin

import (
	"context"
	"errors"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// ConfigKey begins the annotations through which the Machine Config Operator updates a Node.
const ConfigKey = "machineconfiguration.openshift.io/"

// ConfigError, on a Node, is the reason with which its daemon fails the update after the drain.
const ConfigError = "sandbox.test/config-error"

const rebootTime = 600 * time.Millisecond

// ConfigDaemon stands in for every Node's machine config daemon: it asks for the drain, reboots, and asks for the uncordon.
type ConfigDaemon struct {
	Client client.Client
	// rebooting holds when each Node went down.
	rebooting map[string]time.Time
}

// Sync takes one step on each Node.
func (d *ConfigDaemon) Sync(ctx context.Context) error {
	var nodes corev1.NodeList
	if err := d.Client.List(ctx, &nodes); err != nil {
		return err
	}
	if d.rebooting == nil {
		d.rebooting = map[string]time.Time{}
	}
	var errs []error
	for i := range nodes.Items {
		errs = append(errs, client.IgnoreNotFound(d.step(ctx, &nodes.Items[i])))
	}
	return errors.Join(errs...)
}

func (d *ConfigDaemon) step(ctx context.Context, node *corev1.Node) error {
	get := func(key string) string { return node.Annotations[ConfigKey+key] }
	desired := get("desiredConfig")
	drain, uncordon := "drain-"+desired, "uncordon-"+desired
	wentDown, rebooting := d.rebooting[node.Name]
	switch {
	case rebooting && time.Since(wentDown) > rebootTime:
		if err := d.setReady(ctx, node, corev1.ConditionTrue); err != nil {
			return err
		}
		delete(d.rebooting, node.Name)
		return d.annotate(ctx, node, "desiredDrain", uncordon)
	case rebooting, desired == get("currentConfig"), !NodeReady(node), get("state") == "Degraded":
		return nil
	case get("desiredDrain") == uncordon && get("lastAppliedDrain") == uncordon:
		return d.annotate(ctx, node, "currentConfig", desired, "state", "Done")
	case get("desiredDrain") == uncordon:
		return nil
	case get("desiredDrain") != drain:
		return d.annotate(ctx, node, "desiredDrain", drain, "state", "Working")
	case get("lastAppliedDrain") != drain:
		return nil
	case node.Annotations[ConfigError] != "":
		return d.annotate(ctx, node, "state", "Degraded", "reason", node.Annotations[ConfigError])
	}
	d.rebooting[node.Name] = time.Now()
	return d.setReady(ctx, node, corev1.ConditionUnknown)
}

// annotate takes keys and values in turn.
func (d *ConfigDaemon) annotate(ctx context.Context, node *corev1.Node, pairs ...string) error {
	before := client.MergeFrom(node.DeepCopy())
	for i := 0; i < len(pairs); i += 2 {
		node.Annotations[ConfigKey+pairs[i]] = pairs[i+1]
	}
	return d.Client.Patch(ctx, node, before)
}

func (d *ConfigDaemon) setReady(ctx context.Context, node *corev1.Node, status corev1.ConditionStatus) error {
	now := metav1.Now().UTC().Format(time.RFC3339)
	return d.Client.Status().Patch(ctx, node, mergePatch(`{"status":{"conditions":[{"type":"Ready","status":%q,"lastTransitionTime":%q}]}}`, status, now))
}
