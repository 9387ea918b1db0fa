package cluster_test

import (
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
)

func TestMustGatherSettlesWhatItHasNoFolderFor(t *testing.T) {
	in := openShift(3)
	diagnose(t, in.gather(t), "", "m0").has("^control-plane-replacement error m0").lacks("^last-replica warning", "^mhc-", "holds no leases")
	in.doctor(t, "m0").has("^control-plane-replacement unknown m0: .*missing.json")

	in.find("ClusterVersion", "version").status = "desired: {version: 4.11.9}"
	in.doctor(t, "m0").has("^control-plane-replacement error m0")

	in = openShift(3)
	in.find("Machine", "m1").ownedBy(&object{apiVersion: mapi + "/v1", kind: "ControlPlaneMachineSet", name: "cluster"})
	diagnose(t, in.gather(t), "", "m0").has("^control-plane-replacement unknown m0")
}

func TestControllerWithoutALeaseIsJudgedByItsLog(t *testing.T) {
	const waits, leads = longAgo + " attempting to acquire leader lease a/b...\n", "2026-01-01T00:03:00Z successfully acquired lease a/b\n"
	folder := openShift(3).gather(t)
	log := filepath.Join(folder, "namespaces", home, "pods/controller/machine-controller/machine-controller/logs/current.log")
	diagnose(t, folder, "").has("^controller-down unknown .*log")
	write(t, log, waits)
	diagnose(t, folder, "").has("^controller-down warning .*waiting for the lease")
	write(t, log, waits+leads)
	diagnose(t, folder, "").lacks("^controller-down")
}

func TestOneMasterIsNotTheWholeControlPlane(t *testing.T) {
	whole := openShift(3)
	master, node := whole.find("Machine", "m1"), whole.find("Node", "m1")
	for _, in := range []input{{master}, {master, node}, {master, whole.find("Infrastructure", "cluster")}} {
		in.doctor(t, "m1").has("^etcd-quorum unknown m1").lacks("^etcd-quorum error")
	}
}

func TestManifestsAreNoCluster(t *testing.T) {
	in := openShift(3)
	in.drop("Node")
	in.find("Pod", "controller").spec, in.find("Pod", "controller").status = "", ""
	in.add(object{apiVersion: mapi + "/v1beta1", kind: "MachineHealthCheck", namespace: home, name: "masters",
		spec: "maxUnhealthy: 10%, selector: {matchLabels: {" + mapi + "/cluster-api-machine-role: master}}"})
	manifests := regexp.MustCompile(`(uid|creationTimestamp): "[^"]*", `).ReplaceAllString(in.String(), "")
	diagnose(t, "-", manifests).lacks(alarm)
}

func TestTwoClustersAreNotOne(t *testing.T) {
	in := openShift(3)
	unnamed := slices.Clone(*in)
	unnamed.drop("Infrastructure")
	other := strings.NewReplacer("shop", "depot", `"m`, `"n`)
	for _, text := range []string{in.String(), unnamed.String()} {
		_, err := cluster.Load([]string{"-"}, strings.NewReader(text+"---\n"+other.Replace(text)), cluster.Config{})
		if err == nil || !strings.Contains(err.Error(), "two clusters") {
			t.Errorf("got %v", err)
		}
	}

	managed := kubeadm()
	managed.node("foreign", "worker").annotations = "cluster.x-k8s.io/cluster-name: other, cluster.x-k8s.io/machine: foreign"
	managed.doctor(t).lacks(alarm).has("^pdb-blocks-drain unknown")
}

func TestSupplementFillsAGapAndAgesNoLease(t *testing.T) {
	in := openShift(3)
	in.add(object{apiVersion: "coordination.k8s.io/v1", kind: "Lease", namespace: home, name: "cluster-api-provider-aws-leader",
		spec: `holderIdentity: controller_x, renewTime: "2026-01-10T12:00:00.000000Z"`})
	folder, later := t.TempDir(), input{}
	for _, namespace := range []string{"shop", "depot"} {
		later.add(object{apiVersion: "policy/v1", kind: "PodDisruptionBudget", namespace: namespace, name: "db"})
	}
	write(t, filepath.Join(folder, "capture.yaml"), in.String())
	write(t, filepath.Join(folder, "missing.json"), strings.ReplaceAll(later.String(), longAgo, "2026-02-01T00:00:00Z"))
	diagnose(t, folder, "").lacks("^controller-down", "^pdb-")
}

func TestKindThatFilesLackIsUnknownUntilAReceiptShowsThatThereIsNone(t *testing.T) {
	in := openShift(3)
	in.app("shop", "web", "w0")
	in.doctor(t, "w0").has(`^no-room unknown w0: .*resourcequotas.*for k in .*resourcequotas.*"fetched"`)

	folder := t.TempDir()
	write(t, filepath.Join(folder, "capture.yaml"), in.String())
	write(t, filepath.Join(folder, "missing.json"), `{"apiVersion":"v1","items":[],"kind":"List"}
{"fetched":"resourcequotas","from":""}{"fetched":"clusterresourcequotas.quota.openshift.io","from":""}`)
	diagnose(t, folder, "", "w0").lacks("^no-room unknown").has(`^pdb-blocks-drain unknown w0: Not checked.*; } >> missing.json`)
}
