package cluster

import (
	"context"
	"errors"
	"slices"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/dump"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/machineset"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// View is the evidence read for one intent. Use it from one goroutine.
type View struct {
	site     *Site
	intent   model.Intent
	workload source
	listings []*listing
	// shallow is true if only the Machines were read, so that nothing else counts as missing.
	shallow   bool
	instances map[metav1.Object]knownInstance
	accounts  map[metav1.Object]account

	changed chan struct{}
	// watching is nil until Watch; deep is set by Explain.
	watching   context.Context
	connection func(error)
	deep       bool

	mu sync.Mutex
	// lost holds why each essential watch is broken; told, what connection last heard.
	lost      map[*listing]error
	told      error
	log       *ctrllog.Tail
	logErr    error
	logPod    string
	stopLog   context.CancelFunc
	extraGaps []facts.Gap
}

// Snapshot is the evidence that preflight.Run judges. Its fields are no part of the API.
type Snapshot = facts.Snapshot

// Snapshot returns the evidence as it stands.
func (v *View) Snapshot() *Snapshot {
	c := v.site.client
	s := &facts.Snapshot{Time: c.source.Now(), Offline: c.dump != nil, Namespace: v.site.namespace}
	s.Unclocked = c.dump != nil && !c.dump.Clocked()
	if c.config.REST != nil {
		s.Cluster.Server = c.config.REST.Host
	}
	v.addGaps(s)
	for _, row := range kinds() {
		if row.fill != nil {
			row.fill(v, s)
		}
	}
	if s.Offline && !v.shallow {
		v.doubtMachines(s)
		v.dropOtherClustersNodes(s)
	}
	v.site.adapter.assemble(v, s)
	s.Settle()
	machineset.Complete(s)
	shareRegion(s)
	v.site.addNodeManagers(s)
	v.addMachineless(s)
	s.Settle()
	v.addLog(s)
	doubtLeadership(v, s)
	if s.Offline {
		doubtPartialDump(s)
		s.Fetch = v.fetchCommand(s)
	}
	return s
}

func (v *View) addLog(s *facts.Snapshot) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if v.log != nil {
		s.Controller.Log = v.log.Lines()
	}
	if v.logErr != nil {
		s.Gaps = append(s.Gaps, kindOf(facts.EvidenceLog).gap(v.logErr.Error()))
	}
}

func (v *View) addGaps(s *facts.Snapshot) {
	s.Gaps = slices.Clone(v.extraGaps)
	for _, f := range v.listings {
		if _, err := f.state(); err != nil {
			gap := f.gap(err.Error())
			if partial := (*dump.PartialError)(nil); errors.As(err, &partial) {
				gap.Except = partial.Complete
			}
			s.Gaps = append(s.Gaps, gap)
		}
	}
}

type knownInstance struct {
	basis
	instance facts.Instance
}

// basis is what an instance's identity rests on, besides its Machine.
type basis struct {
	infra                             metav1.Object
	providerID, platform, cluster, vm string
}

// identify remembers its answers, since every change makes a new snapshot of the whole fleet.
func (v *View) identify(machine, infra metav1.Object, clues provider.Clues) facts.Instance {
	if v.shallow {
		return facts.Instance{ProviderID: clues.ProviderID}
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
func (v *View) read(kind string, evidence ...facts.Evidence) bool {
	return slices.ContainsFunc(v.listings, func(f *listing) bool {
		_, err := f.state()
		return f.query.Kind == kind && err == nil && slices.Contains(evidence, f.evidence)
	})
}

// asked is true once a kind of object has been listed, with or without success.
func (v *View) asked(kind string) bool {
	return slices.ContainsFunc(v.listings, func(f *listing) bool { return f.query.Kind == kind })
}
