package distribution

import (
	"testing"
)

func TestEveryRowIsConsistent(t *testing.T) {
	for _, plane := range table {
		for _, kind := range plane.Kinds {
			if OfKind(kind) != plane {
				t.Errorf("%s has two rows", kind)
			}
		}
		if plane.LeavesFirst && plane.Hook == "" {
			t.Errorf("%v has no hook to take a member out", plane.Kinds)
		}
	}
	if plane := OfKind("MachineSet"); plane != nil {
		t.Errorf("a MachineSet is taken for %v", plane.Kinds)
	}
}

func TestOfLabels(t *testing.T) {
	for _, tt := range []struct {
		key, value string
		want       *Plane
	}{
		{"cluster.x-k8s.io/etcd-cluster", "shop-etcd", Etcdadm},
		{"cluster.x-k8s.io/etcd-cluster", "", Etcdadm},
		{"rke.cattle.io/etcd-role", "true", OfKind("RKEControlPlane")},
		{"rke.cattle.io/control-plane-role", "true", OfKind("RKEControlPlane")},
		{"rke.cattle.io/etcd-role", "false", nil},
		{"rke.cattle.io/worker-role", "true", nil},
	} {
		if got := OfLabels(map[string]string{tt.key: tt.value}); got != tt.want {
			t.Errorf("%s=%s: got %v, want %v", tt.key, tt.value, got, tt.want)
		}
	}
}

func TestGuardsEtcd(t *testing.T) {
	for hook, want := range map[string]bool{"EtcdQuorumOperator": true, "kcp-cleanup": true, "rke2-cleanup": true, "backup": false, "": false} {
		if got := GuardsEtcd(hook); got != want {
			t.Errorf("%q: got %v", hook, got)
		}
	}
}
