package e2e

import (
	"encoding/json"
	"fmt"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func TestLongForecastMatchesTheRealUpdate(t *testing.T) {
	t.Parallel()
	u := newUpdates(t)
	tally := tryEach(t, size(6, *updates), size(6, 24), func(t *testing.T, seed int) prophecy {
		c, s := sandbox.Cluster{Plane: u.Plane, T: t}, generate(seed)
		s.realBinder = true
		if s.percent(70) { // or most pools would halt before their first drain
			s.unplugged = ""
		}
		pools := s.addConfigPools(c)
		defer s.removeConfigPools(c, pools)
		s.addLimits(c)
		s.populate(c)
		s.addQuota(c)
		begin := func() {
			for _, pool := range pools {
				c.Update(pool)
			}
		}
		finished := func() bool {
			return !slices.ContainsFunc(s.liveNodes(c), func(node corev1.Node) bool { return !sandbox.IsUpdated(node) })
		}
		return s.prophesy(t, sandbox.NewShell(t, c.Kubeconfig), c, pools, begin, finished)
	})
	if *long {
		holdToTargets(t, *updates, tally)
	}
}

func newUpdates(t *testing.T) sandbox.Updates {
	starting.Lock()
	defer starting.Unlock()
	u := sandbox.NewUpdates(t)
	t.Cleanup(func() {
		if t.Failed() {
			saveLogs(t, u.Plane)
		}
	})
	return u
}

func (s *scenario) addConfigPools(c sandbox.Cluster) (names []string) {
	c.Namespaces(s.namespace)
	split := len(s.nodes)
	if s.percent(25) {
		split = 1 + s.IntN(len(s.nodes)-1)
	}
	for i, nodes := range [][]*corev1.Node{s.nodes[:split], s.nodes[split:]} {
		if len(nodes) > 0 {
			names = append(names, fmt.Sprint(s.namespace, "-pool-", i))
			c.AddConfigPool(names[i], pick(s, "1", "1", "1", "2", "50%"), nodes...)
		}
	}
	if s.percent(2) {
		c.Patch(sandbox.ConfigPool(names[0]), `{"spec":{"paused":true}}`)
	}
	return names
}

func (s *scenario) removeConfigPools(c sandbox.Cluster, names []string) {
	for _, name := range names {
		c.Delete(sandbox.ConfigPool(name))
	}
	s.depopulate(c)
	sandbox.Must(c.T, c.Client.DeleteAllOf(c.T.Context(), &corev1.Node{}, client.MatchingLabels{"case": s.namespace}))
}

// addLimits may bound each Node's volumes, and add a Job.
func (s *scenario) addLimits(c sandbox.Cluster) {
	if s.percent(30) {
		for _, node := range s.nodes {
			driver := storagev1.CSINodeDriver{Name: "disk.sandbox.test", NodeID: node.Name, Allocatable: &storagev1.VolumeNodeResources{Count: new(int32(1))}}
			c.Create(&storagev1.CSINode{ObjectMeta: sandbox.Meta("", node.Name), Spec: storagev1.CSINodeSpec{Drivers: []storagev1.CSINodeDriver{driver}}})
		}
	}
	if s.percent(10) {
		template := sandbox.NewDeployment(s.namespace, "batch", 1).Spec.Template
		template.Spec.RestartPolicy, template.Spec.NodeSelector = corev1.RestartPolicyNever, map[string]string{"case": s.namespace}
		s.objects = append(s.objects, &batchv1.Job{ObjectMeta: sandbox.Meta(s.namespace, "batch"), Spec: batchv1.JobSpec{Template: template}})
	}
}

// addQuota may allow just the pods that there are, or one fewer.
func (s *scenario) addQuota(c sandbox.Cluster) {
	if !s.percent(15) {
		return
	}
	most := resource.NewQuantity(int64(len(c.Pods(client.InNamespace(s.namespace)))-s.IntN(2)), resource.DecimalSI)
	quota := &corev1.ResourceQuota{ObjectMeta: sandbox.Meta(s.namespace, "pods"), Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourcePods: *most}}}
	c.Create(quota)
	sandbox.Eventually(c.T, "the quota is counted", func() bool { return c.Exists(quota) && len(quota.Status.Used) > 0 })
	s.quota = quota
}

func TestLongForecastMatchesTheRealRollout(t *testing.T) {
	t.Parallel()
	management := sandbox.NewClusterAPI(t, capiPlanes.borrow(t), openShiftPlanes.borrowAhead(t), sandbox.WithPools(t))
	management.AddTemplate("large")
	tryEach(t, size(3, *rolls), size(3, 12), func(t *testing.T, seed int) prophecy {
		c := &sandbox.ClusterAPI{Cluster: sandbox.Cluster{Plane: management.Plane, T: t}, Workload: sandbox.Cluster{Plane: management.Workload.Plane, T: t}}
		s := &scenario{Rand: rand.New(rand.NewPCG(uint64(seed), 6)), namespace: fmt.Sprint("roll-", seed)}
		pools, names := s.addDeployments(c)
		defer s.removeDeployments(c, pools)
		for i := range 1 + s.IntN(3) {
			s.addApplication(fmt.Sprint("app-", i))
		}
		s.populate(c.Workload)
		begin := func() {
			for _, pool := range pools {
				c.Patch(pool.Deployment(), `{"spec":{"template":{"spec":{"infrastructureRef":{"name":"large"}}}}}`)
			}
		}
		s.controllersHaveWork = func() bool {
			return slices.ContainsFunc(pools, func(pool sandbox.Pool) bool { return s.rollsOn(c, pool) })
		}
		finished := func() bool {
			hurry(c, pools)
			return !slices.ContainsFunc(s.liveNodes(c.Workload), func(node corev1.Node) bool {
				return slices.ContainsFunc(s.nodes, func(old *corev1.Node) bool { return old.Name == node.Name })
			})
		}
		return s.prophesy(t, sandbox.NewShell(t, c.Kubeconfig), c.Workload, names, begin, finished)
	})
}

func (s *scenario) addDeployments(c *sandbox.ClusterAPI) (pools []sandbox.Pool, names []string) {
	c.Workload.Namespaces(s.namespace)
	for i := range pick(s, 1, 1, 2) {
		shape, _ := json.Marshal(standin.Shape{
			Labels: map[string]string{"case": s.namespace, "disk": pick(s, "ssd", "hdd"), corev1.LabelTopologyZone: pick(s, "a", "b")}, CPU: pick(s, "2", "3", "4"),
		})
		surge, unavailable := 1, 0
		if s.percent(40) {
			surge, unavailable = s.IntN(2), 1
		}
		names = append(names, fmt.Sprint(s.namespace, "-", i))
		pool := c.AddPool(sandbox.ByDeployment, names[i], 0)
		c.Patch(pool.Deployment(), `{"spec":{"template":{"metadata":{"annotations":{%q:%q}}},"deletion":{"order":%q},
			"rollout":{"strategy":{"type":"RollingUpdate","rollingUpdate":{"maxSurge":%d,"maxUnavailable":%d}}}}}`,
			standin.NodeShape, shape, pick(s, "Random", "Oldest", "Newest"), surge, unavailable)
		sandbox.Eventually(c.T, "its set has the shape", func() bool {
			var sets clusterv1.MachineSetList
			sandbox.Must(c.T, c.Client.List(c.T.Context(), &sets, client.MatchingLabels{clusterv1.MachineDeploymentNameLabel: names[i]}))
			return len(sets.Items) > 0 && sets.Items[0].Spec.Template.Annotations[standin.NodeShape] != ""
		})
		replicas := 1 + s.IntN(3)
		pool.Resize(replicas)
		pool.AwaitReady(replicas)
		pools = append(pools, pool)
	}
	for _, node := range s.liveNodes(c.Workload) {
		s.nodes = append(s.nodes, &node)
	}
	return pools, names
}

// rollsOn is false of a pool that has ended, or that has all the successors it may have and can only wait for a drain.
func (s *scenario) rollsOn(c *sandbox.ClusterAPI, pool sandbox.Pool) bool {
	deployment, isDeployment := pool.Deployment().(*clusterv1.MachineDeployment)
	if !isDeployment || !c.Exists(deployment) {
		c.T.Fatalf("a pool has lost its MachineDeployment")
	}
	machines, nodes := pool.Machines(), s.liveNodes(c.Workload)
	old, draining := 0, 0
	for _, m := range machines {
		named := func(node corev1.Node) bool { return node.Name == m.Status.NodeRef.Name }
		i := slices.IndexFunc(nodes, named)
		if i < 0 || m.DeletionTimestamp != nil && !nodes[i].Spec.Unschedulable {
			return true
		}
		if slices.ContainsFunc(s.nodes, func(node *corev1.Node) bool { return named(*node) }) {
			old++
		}
		if m.DeletionTimestamp != nil {
			draining++
		}
	}
	replicas, surge := int(*deployment.Spec.Replicas), deployment.Spec.Rollout.Strategy.RollingUpdate.MaxSurge.IntValue()
	successorIsDue := len(machines) < replicas+surge && len(machines)-old < replicas
	return successorIsDue || old > 0 && draining == 0
}

// hurry has the controller look at each drain again, for which it would wait 20 seconds.
func hurry(c *sandbox.ClusterAPI, pools []sandbox.Pool) (left int) {
	for _, pool := range pools {
		for _, m := range pool.Machines() {
			if left++; m.DeletionTimestamp != nil {
				before := client.MergeFrom(m.DeepCopy())
				m.Annotations["sandbox.test/poked"] = fmt.Sprint(rand.Int())
				sandbox.Must(c.T, client.IgnoreNotFound(c.Client.Patch(c.T.Context(), &m, before)))
			}
		}
	}
	return left
}

func (s *scenario) removeDeployments(c *sandbox.ClusterAPI, pools []sandbox.Pool) {
	s.depopulate(c.Workload)
	for _, pool := range pools {
		c.Delete(pool.Deployment())
	}
	sandbox.Eventually(c.T, "the Machines are gone", func() bool {
		time.Sleep(500 * time.Millisecond)
		return hurry(c, pools) == 0
	})
}
