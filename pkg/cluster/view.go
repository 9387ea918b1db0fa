package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/internal/record"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// View is the evidence read for one intent. Use it from one goroutine.
type View struct {
	site     *Site
	intent   model.Intent
	workload source
	feeds    []*feed
	// shallow is true if only the Machines were read, so that nothing else counts as missing.
	shallow   bool
	instances map[metav1.Object]knownInstance

	changed chan struct{}
	// watching is nil until Watch; deep is set by Explain.
	watching   context.Context
	connection func(error)
	deep       bool

	mu sync.Mutex
	// lost holds why each essential watch is broken; told, what connection last heard.
	lost      map[*feed]error
	told      error
	log       *ctrllog.Tail
	logErr    error
	logPod    string
	stopLog   context.CancelFunc
	extraGaps []model.Gap
}

// Snapshot returns the evidence as it stands.
func (v *View) Snapshot() *model.Snapshot {
	c := v.site.client
	s := &model.Snapshot{Time: c.source.Now(), Offline: c.dump != nil, Namespace: v.site.namespace, Nodes: map[string]*corev1.Node{}}
	if c.config.REST != nil {
		s.Cluster.Server = c.config.REST.Host
	}
	for _, node := range objects[*corev1.Node](v, model.EvidenceNodes) {
		s.Nodes[node.Name] = node
	}
	v.addGaps(s)
	v.addPods(s)
	s.Budgets = objects[*policyv1.PodDisruptionBudget](v, model.EvidenceBudgets)
	s.Volumes = objects[*corev1.PersistentVolume](v, model.EvidenceVolumes)
	s.Workloads = workloads(v)
	s.Deployments = objects[*appsv1.Deployment](v, model.EvidenceDeployments)
	s.Webhooks = evictionWebhooks(v)
	s.VirtualMachines = virtualMachinesOf(v)
	s.Notices = notices(v)
	s.JoinRequests = joinRequests(v)
	if s.Offline && !v.shallow {
		v.doubtMachines(s)
		v.dropOtherClustersNodes(s)
	}
	v.site.adapter.assemble(v, s)
	machineset.Complete(s)
	shareRegion(s)
	v.site.addKeepers(s)
	v.addMachineless(s)
	v.addRecords(s)
	v.addLog(s)
	doubtLeadership(v, s)
	if s.Offline {
		doubtPartialDump(s)
		s.Fetch = v.fetchCommand(s)
	}
	return s
}

func (v *View) addLog(s *model.Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.log != nil {
		s.Controller.Log = v.log.Lines()
	}
	if v.logErr != nil {
		s.Gaps = append(s.Gaps, model.Gap{Evidence: model.EvidenceLog, Reason: v.logErr.Error()})
	}
}

func (v *View) addGaps(s *model.Snapshot) {
	s.Gaps = slices.Clone(v.extraGaps)
	for _, f := range v.feeds {
		if _, err := f.state(); err != nil {
			gap := model.Gap{Evidence: f.evidence, Reason: err.Error(), Excused: f.excused}
			if partial := (*dump.PartialError)(nil); errors.As(err, &partial) {
				gap.Except = partial.Complete
			}
			s.Gaps = append(s.Gaps, gap)
		}
	}
}

func (v *View) addRecords(s *model.Snapshot) {
	for _, configMap := range objects[*corev1.ConfigMap](v, model.EvidenceRecords) {
		r, err := record.FromConfigMap(configMap)
		if err != nil {
			s.Gaps = append(s.Gaps, model.Gap{Evidence: model.EvidenceRecords, Reason: err.Error()})
			continue
		}
		s.Records = append(s.Records, r)
	}
}

// addPods takes a node's pods from that node's own feed, which is the freshest.
func (v *View) addPods(s *model.Snapshot) {
	ownFeed := map[string]bool{}
	for _, f := range v.feeds {
		if f.pods != nil {
			s.PodQueries = append(s.PodQueries, *f.pods)
			ownFeed[f.pods.Node] = f.pods.Node != ""
		}
	}
	seen := map[string]bool{}
	for _, f := range v.feeds {
		if f.pods == nil {
			continue
		}
		for _, object := range f.sorted() {
			pod, ok := object.(*corev1.Pod)
			if key := keyOf(object) + "/" + string(object.GetUID()); ok && !seen[key] && (f.pods.Node != "" || !ownFeed[pod.Spec.NodeName]) {
				seen[key], s.Pods = true, append(s.Pods, pod)
			}
		}
	}
}

type knownInstance struct {
	basis
	instance model.Instance
}

// basis is what an instance's identity rests on, besides its Machine.
type basis struct {
	infra                             metav1.Object
	providerID, platform, cluster, vm string
}

// identify remembers its answers, since every change makes a new snapshot of the whole fleet.
func (v *View) identify(machine, infra metav1.Object, clues provider.Clues) model.Instance {
	if v.shallow {
		return model.Instance{ProviderID: clues.ProviderID}
	}
	known, ok := v.instances[machine]
	now := basis{infra, clues.ProviderID, string(clues.Platform), string(clues.ClusterSpec), string(clues.VM)}
	if !ok || known.basis != now {
		known = knownInstance{now, provider.Identify(clues)}
		if v.instances == nil {
			v.instances = map[metav1.Object]knownInstance{}
		}
		v.instances[machine] = known
	}
	return known.instance
}

// read is true if a kind of object was listed without error, so that what is not there does not exist.
func (v *View) read(kind string, evidence ...model.Evidence) bool {
	return slices.ContainsFunc(v.feeds, func(f *feed) bool {
		_, err := f.state()
		return f.query.Kind == kind && err == nil && slices.Contains(evidence, f.evidence)
	})
}

// asked is true once a kind of object has been listed, with or without success.
func (v *View) asked(kind string) bool {
	return slices.ContainsFunc(v.feeds, func(f *feed) bool { return f.query.Kind == kind })
}

func workloads(v *View) []model.Workload {
	var all []model.Workload
	add := func(kind string, object metav1.Object, replicas *int32, ready int32, template corev1.PodTemplateSpec) {
		all = append(all, model.Workload{
			Ref: refOf(appsv1.GroupName, kind, object), Owner: ownerOf(object),
			Replicas: int(ptr.Deref(replicas, 1)), Ready: int(ready), Node: template.Spec.NodeName,
		})
	}
	for _, set := range objects[*appsv1.ReplicaSet](v, model.EvidenceWorkloads) {
		add("ReplicaSet", set, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Template)
	}
	for _, set := range objects[*appsv1.StatefulSet](v, model.EvidenceWorkloads) {
		add("StatefulSet", set, set.Spec.Replicas, set.Status.ReadyReplicas, set.Spec.Template)
		all[len(all)-1].Ordered = set.Spec.PodManagementPolicy != appsv1.ParallelPodManagement
	}
	return all
}

// notices takes the time from whichever fields the event's writer fills.
func notices(v *View) []model.Notice {
	var all []model.Notice
	for _, event := range objects[*corev1.Event](v, model.EvidenceEvents) {
		notice := model.Notice{MachineUID: string(event.InvolvedObject.UID), Reason: event.Reason, Message: event.Message, Time: event.LastTimestamp.Time, Count: int(event.Count)}
		if event.Series != nil {
			notice.Time, notice.Count = event.Series.LastObservedTime.Time, int(event.Series.Count)
		} else if notice.Time.IsZero() {
			notice.Time = event.EventTime.Time
		}
		all = append(all, notice)
	}
	slices.SortStableFunc(all, func(a, b model.Notice) int { return a.Time.Compare(b.Time) })
	return all
}
