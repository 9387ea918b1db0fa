package follow

import (
	"cmp"
	"context"
	"math"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
)

const (
	// proofTimeout is how long the controller's log and the other watches may lag behind the Machine's.
	proofTimeout = 4 * time.Second
	rereadEvery  = 100 * time.Millisecond
)

// verdict is what is known of an instance's end. Only proof removes its record, and only a doubt makes it an orphan.
type verdict struct {
	proven bool
	doubt  string
	// lack says which proof is missing, where nothing speaks against the termination either.
	lack string
}

// settleInstance does not take a vanished Machine for a terminated instance: someone may have stripped a finalizer.
func (f *Follower) settleInstance(ctx context.Context, view *cluster.View) error {
	m := f.tracker.machine
	f.settled = true
	if f.Recorder.Orphan != nil || !m.MayHaveInstance() {
		return nil
	}
	switch found := f.verdict(context.WithoutCancel(ctx), view); {
	case found.proven:
		f.steps.terminated = true
		f.Recorder.Discharge(ctx, m)
		return nil
	case found.doubt != "":
		f.Report.Warn("The instance is not known to be terminated, since %s. Its finalizer may have been removed by someone else", found.doubt)
		return f.Recorder.Record(ctx, m, found.doubt)
	default:
		f.Report.Remark(`the termination of %s is not proven, since %s; its record stays pending, as "orphans list" shows`, instanceOf(m), found.lack)
		return f.Recorder.KeepPending(ctx, m)
	}
}

func (f *Follower) verdict(ctx context.Context, view *cluster.View) verdict {
	switch f.tracker.machine.API.Proof {
	case api.ControllerLog:
		return f.controllerVerdict(ctx, view)
	case api.InfraMachineCondition:
		return f.providerVerdict(ctx, view)
	}
	return verdict{lack: "its API reports none"}
}

// controllerVerdict goes by the Machine API controller's log.
func (f *Follower) controllerVerdict(ctx context.Context, view *cluster.View) verdict {
	m := f.tracker.machine
	if astray := provider.Astray(m, f.Recorder.Cluster); astray != "" {
		return verdict{doubt: astray + ", so the controller may have missed it"}
	}
	deadline := time.Now().Add(proofTimeout)
	ctx, cancel := context.WithTimeout(ctx, 2*proofTimeout)
	defer cancel()
	var s *facts.Snapshot
	reread := func(ctx context.Context) (done bool, err error) {
		view.ReadLog(ctx)
		s = view.Snapshot()
		return loggedTermination(s, m) || time.Now().After(deadline), nil
	}
	const immediate, sliding = true, true // so that the log is read at least once, and each pause follows its read
	backoff := wait.Backoff{Duration: rereadEvery, Factor: 2, Steps: math.MaxInt}
	_ = backoff.DelayFunc().Until(ctx, immediate, sliding, reread) // however it ends, the last snapshot decides
	if loggedTermination(s, m) {
		return verdict{proven: true}
	}
	return f.unloggedVerdict(s)
}

func (f *Follower) unloggedVerdict(s *facts.Snapshot) verdict {
	m := f.tracker.machine
	unread := s.Unread(facts.EvidenceLog, "")
	switch {
	case isOwnNode(m, s.Nodes[m.Node]):
		return verdict{doubt: "Node " + m.Node + " is still there"}
	case unread == "" && m.Deletion == nil: // it may have gone long ago
		return verdict{lack: "its deletion was not watched, and the controller's log shows no termination"}
	case unread == "":
		return verdict{doubt: "the controller's log does not say so"}
	}
	return verdict{doubt: f.tracker.vanishedTooSoon(), lack: unread}
}

func loggedTermination(s *facts.Snapshot, m *facts.Machine) bool {
	since := m.Created // of a deletion that was too quick to be seen; a namesake's lines are older
	if m.Deletion != nil {
		since = m.Deletion.RequestedAt
	}
	return ctrllog.Termination(s.Controller.Log, m.Name, since) != nil
}

// providerVerdict goes by a Cluster API provider's own word. An InfraMachine that merely goes looks the same whoever took its finalizer.
func (f *Follower) providerVerdict(ctx context.Context, view *cluster.View) verdict {
	w := f.tracker
	ctx, cancel := context.WithTimeout(ctx, 3*proofTimeout)
	defer cancel()
	f.awaitInfraGone(ctx, view)
	if w.infra != nil && w.infra.Terminated {
		return verdict{proven: true}
	}
	if doubt := w.infraDoubt(); doubt != "" {
		return verdict{doubt: doubt}
	}
	return verdict{doubt: f.doubtAfresh(ctx), lack: "its " + w.infra.Kind + " was not seen to report it"}
}

// awaitInfraGone gives the tracker the InfraMachine's last state, whose watch may lag behind the Machine's.
func (f *Follower) awaitInfraGone(ctx context.Context, view *cluster.View) {
	w := f.tracker
	if w.infra == nil || w.infra.Terminated {
		return
	}
	var last *facts.Infra
	// If the time runs out, the state that was seen before stands.
	_ = wait.PollUntilContextTimeout(ctx, rereadEvery, proofTimeout, true, func(context.Context) (done bool, err error) {
		last = view.Departed(w.infra)
		return last != nil || w.infraGone, nil
	})
	w.infra = cmp.Or(last, w.infra)
}

// doubtAfresh reads the Machine and its InfraMachine again, since their watches are not in step.
func (f *Follower) doubtAfresh(ctx context.Context) string {
	infra := f.tracker.infra
	if now, err := kube.Current(ctx, f.Client, f.Report, kube.InfraObject(infra)); err == nil && now != nil {
		return infra.Kind + " " + infra.Name + " is still there"
	}
	reading, err := f.Reader.Overview(ctx)
	if err != nil {
		return ""
	}
	if m := reading.Machine(f.tracker.machine.Ref); m != nil && len(m.Hooks) > 0 {
		return "its " + infra.Kind + " went while a hook still held the deletion"
	}
	return ""
}
