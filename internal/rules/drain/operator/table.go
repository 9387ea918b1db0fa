package operator

import (
	"cmp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
)

const (
	cnpgCluster    = "cnpg.io/cluster"
	strimziCluster = "strimzi.io/cluster"
	zalandoCluster = "cluster-name"
	elasticCluster = "elasticsearch.k8s.elastic.co/cluster-name"
)

// KubeVirt is the row whose pods are virtual machines.
var KubeVirt = &Operator{
	Name: "KubeVirt",
	runs: func(pod *corev1.Pod) bool { return VirtualMachineOf(pod).Name != "" },
	// Releases before 1.6 keep a budget beside the webhook.
	owns:       namedLike("kubevirt-disruption-budget-"),
	webhook:    "virt-launcher-eviction-interceptor",
	Intercepts: "KubeVirt turns the eviction into a live migration, and refuses it until the virtual machine has moved",
	yields:     always("KubeVirt answers the eviction by migrating the virtual machine, if that can be migrated"),
	Patience:   15 * time.Minute,
	fixes: func(h Hold) []remedy.Option {
		name := VirtualMachineOf(h.Pod).Name
		return []remedy.Option{
			remedy.Safe("See whether it can migrate, and how its migrations fare",
				h.on("describe", "kubevirt.io", "VirtualMachineInstance", name), h.in("get", "virtualmachineinstancemigrations.kubevirt.io")),
			remedy.Disruptive("Shut the virtual machine down", h.tool("virtctl", "stop", name)).UndoneBy(h.tool("virtctl", "start", name)),
		}
	},
}

var table = []*Operator{
	KubeVirt,
	{
		Name: "CloudNativePG",
		runs: labelled(cnpgCluster),
		owns: func(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
			return strings.TrimSuffix(pdb.Name, "-primary") == pod.Labels[cnpgCluster]
		},
		group: cnpgCluster,
		standsBy: func(pod *corev1.Pod) bool {
			return cmp.Or(pod.Labels["cnpg.io/instanceRole"], pod.Labels["role"]) == "replica"
		},
		yields: func(h Hold) string {
			if h.Standby == nil || !strings.HasSuffix(h.Budget.Name, "-primary") {
				return ""
			}
			return "CloudNativePG switches over to a replica once the node is cordoned"
		},
		Patience: 5 * time.Minute,
		Why:      "It lets an instance go only while a replica on another node is ready",
		fixes:    cloudNativePGFixes,
	},
	{
		Name: "Rook",
		runs: func(pod *corev1.Pod) bool { return strings.HasPrefix(pod.Labels["app"], "rook-ceph-") },
		owns: namedLike("rook-ceph-"),
		yields: func(h Hold) string {
			if !strings.HasPrefix(h.Budget.Name, "rook-ceph-osd") {
				return ""
			}
			return "Rook lifts it for one failure domain at a time, once Ceph's data is healthy"
		},
		Patience: 30 * time.Minute,
		Why:      "It keeps Ceph's quorum and data available",
		fixes: func(h Hold) []remedy.Option {
			return []remedy.Option{remedy.Safe("Get Ceph healthy: every monitor in quorum, and every placement group clean",
				h.in("exec", "deploy/rook-ceph-tools", "--", "ceph", "status"))}
		},
	},
	{
		Name: "Longhorn",
		runs: func(pod *corev1.Pod) bool { return pod.Labels["longhorn.io/component"] == "instance-manager" },
		owns: func(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
			return pdb.Name == pod.Name || strings.HasPrefix(pdb.Name, "instance-manager-")
		},
		yields:   always("Longhorn removes it once the node is cordoned, its volumes have detached, and it holds no volume's last healthy replica"),
		Patience: 15 * time.Minute,
		fixes: func(h Hold) []remedy.Option {
			node := func(patch string) string { return h.merge("longhorn.io", "Node", h.Pod.Spec.NodeName, patch) }
			return []remedy.Option{
				remedy.Safe("Have Longhorn rebuild this node's replicas elsewhere. The undo also allows new replicas there again",
					node(`{"spec":{"allowScheduling":false,"evictionRequested":true}}`)).
					UndoneBy(node(`{"spec":{"allowScheduling":true,"evictionRequested":false}}`)),
				remedy.Safe("Look for a volume that is still attached there, or has no other replica",
					h.in("get", "volumes.longhorn.io,replicas.longhorn.io")),
			}
		},
	},
	{
		Name: "Strimzi",
		runs: func(pod *corev1.Pod) bool {
			component := strings.TrimPrefix(pod.Labels["strimzi.io/name"], pod.Labels[strimziCluster])
			return pod.Labels["strimzi.io/kind"] == "Kafka" && slices.Contains([]string{"", "-kafka", "-zookeeper"}, component)
		},
		owns: func(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
			return strings.HasPrefix(pdb.Name, pod.Labels[strimziCluster]+"-")
		},
		webhook: "strimzi",
		Intercepts: "Strimzi's Drain Cleaner refuses the eviction, and the Cluster Operator moves the pod itself, " +
			"within minutes if every partition keeps enough replicas in sync",
		yields: func(h Hold) string {
			if !h.Intercepted {
				return ""
			}
			return "Strimzi's Drain Cleaner has the Cluster Operator move the pod, without an eviction"
		},
		Patience: 10 * time.Minute,
		Why:      "It lets a broker go only while the others are ready, and with maxUnavailable 0 leaves the move to the Drain Cleaner",
		fixes: func(h Hold) []remedy.Option {
			return []remedy.Option{
				remedy.Safe("See what the Cluster Operator waits for", h.on("describe", "kafka.strimzi.io", "Kafka", h.Pod.Labels[strimziCluster])),
				remedy.Safe("Once the node is cordoned, have the Cluster Operator roll the pod, which it does only when that is safe",
					h.on("annotate", "", "Pod", h.Pod.Name, "--overwrite", "strimzi.io/manual-rolling-update=true")),
			}
		},
	},
	{
		Name:     "Zalando's Postgres operator",
		runs:     func(pod *corev1.Pod) bool { return pod.Labels["application"] == "spilo" },
		owns:     namedLike("postgres-"),
		group:    zalandoCluster,
		standsBy: func(pod *corev1.Pod) bool { return pod.Labels["spilo-role"] == "replica" },
		Why:      "It protects the primary, and every pod during an upgrade. By default a cordon does not make it switch over",
		fixes:    zalandoFixes,
	},
	{
		Name: "Elastic's ECK",
		runs: labelled(elasticCluster),
		owns: func(pdb *policyv1.PodDisruptionBudget, pod *corev1.Pod) bool {
			return strings.HasPrefix(pdb.Name, pod.Labels[elasticCluster]+"-es-")
		},
		Why: "It allows one eviction while Elasticsearch is green, and none for a sole master, data or ingest node",
		fixes: func(h Hold) []remedy.Option {
			const group, kind = "elasticsearch.k8s.elastic.co", "Elasticsearch"
			name := h.Pod.Labels[elasticCluster]
			patch := func(operations string) string {
				return h.on("patch", group, kind, name, "--type=json", "-p", operations)
			}
			options := []remedy.Option{remedy.Safe("Get Elasticsearch green, with a second node for each role", h.on("get", group, kind, name))}
			if h.Budget != nil && strings.HasSuffix(h.Budget.Name, "-es-default") {
				const summary = "Switch its budget off; shards without a replica are down while the pod moves. " +
					"The undo brings back the default, so keep what the first step prints"
				show := h.on("get", group, kind, name, "-o", "jsonpath={.spec.podDisruptionBudget}")
				options = append(options, remedy.Disruptive(summary, show, patch(`[{"op":"add","path":"/spec/podDisruptionBudget","value":{}}]`)).
					UndoneBy(patch(`[{"op":"remove","path":"/spec/podDisruptionBudget"}]`)))
			}
			return options
		},
	},
}

func cloudNativePGFixes(h Hold) []remedy.Option {
	const group, kind = "postgresql.cnpg.io", "Cluster"
	name := h.Pod.Labels[cnpgCluster]
	first := remedy.Safe("Get a replica ready on another node, raising spec.instances if it is 1", h.on("edit", group, kind, name))
	if h.Standby != nil {
		first = remedy.Safe("See why it has not switched over, or why a replica is not ready", h.on("describe", group, kind, name))
	}
	return []remedy.Option{
		first,
		remedy.Disruptive("Set enablePDB to false; the database may be down while its pod moves",
			h.merge(group, kind, name, `{"spec":{"enablePDB":false}}`)).
			UndoneBy(h.merge(group, kind, name, `{"spec":{"enablePDB":true}}`)),
	}
}

func zalandoFixes(h Hold) []remedy.Option {
	if h.Pod.Labels["spilo-role"] == "replica" {
		return []remedy.Option{remedy.Safe("Wait until the operator has finished its work on the database",
			h.on("describe", "acid.zalan.do", "postgresql", h.Pod.Labels[zalandoCluster]))}
	}
	if h.Standby == nil {
		return []remedy.Option{remedy.Safe("Get a replica ready on another node for a switchover, raising spec.numberOfInstances if it is 1",
			h.on("edit", "acid.zalan.do", "postgresql", h.Pod.Labels[zalandoCluster]))}
	}
	switchover := h.on("exec", "", "Pod", h.Pod.Name, "-c", "postgres", "--", "patronictl", "switchover", "--candidate", h.Standby.Name, "--force")
	return []remedy.Option{remedy.Disruptive("Make a switchover to "+h.Standby.Name+", which drops the open connections", switchover)}
}

func labelled(key string) func(*corev1.Pod) bool {
	return func(pod *corev1.Pod) bool { return pod.Labels[key] != "" }
}

func namedLike(prefix string) func(*policyv1.PodDisruptionBudget, *corev1.Pod) bool {
	return func(pdb *policyv1.PodDisruptionBudget, _ *corev1.Pod) bool {
		return strings.HasPrefix(pdb.Name, prefix)
	}
}

func always(how string) func(Hold) string { return func(Hold) string { return how } }
