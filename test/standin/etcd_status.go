package standin

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	operatorv1 "github.com/openshift/api/operator/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/controller-runtime/pkg/controller/controllerutil"
)

// countEvery stands for the operator's minute.
const countEvery = time.Second

// laggingCount reports once a period, and then from a cache that is a period old.
type laggingCount struct {
	reported, cached []Member
	at               time.Time
}

func (c *laggingCount) advance(members []Member) {
	if c.at.IsZero() {
		c.cached = members
	}
	if time.Since(c.at) >= countEvery {
		c.reported, c.cached, c.at = c.cached, members, time.Now()
	}
}

// voters holds each voter's address by its ID.
func (p *etcdPass) voters() map[string]string {
	voters := map[string]string{}
	for _, m := range p.members {
		if !m.Learner {
			voters[fmt.Sprintf("%x", m.ID)] = m.Address
		}
	}
	return voters
}

func (p *etcdPass) publishVoters(ctx context.Context) error {
	endpoints := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: EtcdNamespace, Name: "etcd-endpoints"}}
	_, err := controllerutil.CreateOrUpdate(ctx, p.client, endpoints, func() error {
		endpoints.Data = p.voters()
		return nil
	})
	return err
}

// setConditions counts a learner like any other member, as the operator does.
func (p *etcdPass) setConditions(counted []Member) {
	var ailing []string
	for _, m := range counted {
		if !m.Started {
			ailing = append(ailing, "NAME-PENDING-"+m.Address+" has not started")
		} else if !m.Healthy {
			ailing = append(ailing, m.Node+" is unhealthy")
		}
	}
	healthy := len(counted) - len(ailing)
	count := fmt.Sprintf("%d members are available", healthy)
	if len(ailing) > 0 {
		count = fmt.Sprintf("%d of %d members are available, %s", healthy, len(counted), strings.Join(ailing, ", "))
	}
	unstarted := slices.ContainsFunc(counted, func(m Member) bool { return !m.Started })
	p.set("EtcdMembersAvailable", healthy > len(counted)/2, count, count)
	p.set("EtcdMembersDegraded", len(ailing) > 0, count, "No unhealthy members found")
	p.set("EtcdMembersProgressing", unstarted, count, "No unstarted etcd members found")
	p.set("EtcdMembersControllerDegraded", p.operator.Annotations[CountFails] == "true", "context deadline exceeded", "")
	p.set("NodeInstallerProgressing", !p.settled(), p.describeRevisions(), p.describeRevisions())
	p.set("ClusterMemberRemovalControllerDegraded", p.refusal != "", p.refusal, "")
	p.set("UnsupportedConfigOverridesUpgradeable", len(p.operator.Spec.UnsupportedConfigOverrides.Raw) == 0, "", "overrides are set")
}

func (p *etcdPass) describeRevisions() string {
	nodes := map[int32]int{}
	for _, entry := range p.operator.Status.NodeStatuses {
		nodes[entry.CurrentRevision]++
	}
	var counts []string
	for _, revision := range slices.Sorted(maps.Keys(nodes)) {
		counts = append(counts, fmt.Sprintf("%d nodes are at revision %d", nodes[revision], revision))
	}
	return strings.Join(counts, "; ")
}

func (p *etcdPass) set(kind string, holds bool, ifSo, ifNot string) {
	next := operatorv1.OperatorCondition{Type: kind, Status: operatorv1.ConditionFalse, Message: ifNot, LastTransitionTime: metav1.Now()}
	if holds {
		next.Status, next.Message = operatorv1.ConditionTrue, ifSo
	}
	conditions := &p.operator.Status.Conditions
	i := slices.IndexFunc(*conditions, func(c operatorv1.OperatorCondition) bool { return c.Type == kind })
	if i < 0 {
		*conditions = append(*conditions, next)
		return
	}
	if last := (*conditions)[i]; last.Status == next.Status {
		next.LastTransitionTime = last.LastTransitionTime
	}
	(*conditions)[i] = next
}
