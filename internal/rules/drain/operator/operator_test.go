package operator

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
)

func podWith(set string) *corev1.Pod {
	parsed, _ := labels.ConvertSelectorToLabelsMap(set)
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: "pod", Labels: parsed}, Spec: corev1.PodSpec{NodeName: "a"}}
}

func budgetNamed(name string) *policyv1.PodDisruptionBudget {
	return &policyv1.PodDisruptionBudget{ObjectMeta: metav1.ObjectMeta{Name: name}}
}

const kafka = "strimzi.io/kind=Kafka,strimzi.io/cluster=bus,strimzi.io/name=bus-kafka"

func TestEachOperator(t *testing.T) {
	covered := map[*Operator]bool{}
	for _, tt := range []struct {
		name, pod, budget string
		// helped gives it a standby, and its webhook.
		helped, yields bool
		command        string
	}{
		{"KubeVirt", "kubevirt.io=virt-launcher,vm.kubevirt.io/name=vm", "kubevirt-disruption-budget-x", false, true,
			"virtctl stop vm -n ns --context=c"},
		{"CloudNativePG", "cnpg.io/cluster=db", "db-primary", true, true, "describe clusters.postgresql.cnpg.io/db"},
		{"CloudNativePG", "cnpg.io/cluster=db", "db-primary", false, false, "edit clusters.postgresql.cnpg.io/db"},
		{"CloudNativePG", "cnpg.io/cluster=db", "db", true, false, `{"enablePDB":false}`},
		{"Rook", "app=rook-ceph-osd", "rook-ceph-osd", false, true, "kubectl --context=c -n ns exec deploy/rook-ceph-tools -- ceph status"},
		{"Rook", "app=rook-ceph-mon", "rook-ceph-mon-pdb", false, false, "ceph status"},
		{"Longhorn", "longhorn.io/component=instance-manager", "pod", false, true, "patch nodes.longhorn.io/a"},
		{"Strimzi", kafka, "bus-kafka", true, true, "describe kafkas.kafka.strimzi.io/bus"},
		{"Strimzi", kafka, "bus-kafka", false, false, "annotate pods/pod"},
		{"Zalando", "application=spilo,cluster-name=db", "postgres-db-pdb", true, false, "switchover --candidate standby"},
		{"Zalando", "application=spilo,cluster-name=db", "postgres-db-pdb", false, false, "edit postgresqls.acid.zalan.do/db"},
		{"Zalando", "application=spilo,cluster-name=db,spilo-role=replica", "postgres-db-pdb", true, false, "describe postgresqls"},
		{"ECK", "elasticsearch.k8s.elastic.co/cluster-name=logs", "logs-es-default", false, false, "/spec/podDisruptionBudget"},
	} {
		t.Run(tt.name, func(t *testing.T) {
			h := Hold{CLI: []string{"kubectl", "--context=c"}, Pod: podWith(tt.pod), Budget: budgetNamed(tt.budget), Intercepted: tt.helped}
			if tt.helped {
				h.Standby = &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "standby"}}
			}
			o := OfBudget(h.Budget, h.Pod)
			if o == nil || !strings.Contains(o.Name, tt.name) || OfPod(h.Pod) != o {
				t.Fatalf("got %+v", o)
			}
			covered[o] = true
			if OfBudget(budgetNamed("mine"), h.Pod) != nil || OfBudget(h.Budget, podWith("app=web")) != nil {
				t.Error("it claims a user's budget or pod")
			}
			if how := o.Yields(h); (how != "") != tt.yields {
				t.Errorf("it yields: %q", how)
			}
			if fixes := fmt.Sprint(o.Fixes(h)); !strings.Contains(fixes, tt.command) {
				t.Errorf("no %q in %s", tt.command, fixes)
			}
		})
	}
	if len(covered) != len(table) {
		t.Errorf("%d of %d operators have a case", len(covered), len(table))
	}
}

func TestOfWebhook(t *testing.T) {
	for _, tt := range []struct {
		webhook, pod string
		want         bool
	}{
		{"virt-launcher-eviction-interceptor.kubevirt.io", "kubevirt.io=virt-launcher", true},
		{"virt-launcher-eviction-interceptor.kubevirt.io", kafka, false},
		{"strimzi-drain-cleaner.strimzi.io", kafka, true},
		{"strimzi-drain-cleaner.strimzi.io", strings.Replace(kafka, "bus-kafka", "bus-entity-operator", 1), false},
		{"policy.example.com", "cnpg.io/cluster=db", false},
	} {
		if got := OfWebhook(tt.webhook, podWith(tt.pod)) != nil; got != tt.want {
			t.Errorf("%s on %s: got %v", tt.webhook, tt.pod, got)
		}
	}
}

func TestPeers(t *testing.T) {
	for _, tt := range []struct{ primary, peers, replica string }{
		{"cnpg.io/cluster=db,role=primary", "cnpg.io/cluster=db", "cnpg.io/instanceRole=replica"},
		{"application=spilo,cluster-name=db", "cluster-name=db", "spilo-role=replica"},
	} {
		primary, pdb := podWith(tt.primary), budgetNamed("db")
		pdb.Spec.Selector = &metav1.LabelSelector{MatchLabels: primary.Labels}
		if got := Peers(pdb); got != tt.peers {
			t.Errorf("got %q, want %q", got, tt.peers)
		}
		for peer, want := range map[string]bool{tt.peers + "," + tt.replica: true, tt.peers + "2," + tt.replica: false, tt.primary: false} {
			if got := OfPod(primary).StandsBy(podWith(peer), primary); got != want {
				t.Errorf("%s stands by: got %v", peer, got)
			}
		}
	}
}
