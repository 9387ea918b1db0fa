package cluster

import (
	"context"
	"errors"
	"math"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/ctrllog"
)

const (
	logLines   = 5000
	logTimeout = 10 * time.Second
)

// logBackoff paces the reopening of a log whose stream has ended.
var logBackoff = wait.Backoff{Duration: time.Second, Factor: 2, Cap: time.Minute, Steps: math.MaxInt32}

// ReadLog reads the log of whichever pod now runs the controller, also if no Machine is deleting any more.
// What fails becomes a gap.
func (v *View) ReadLog(ctx context.Context) {
	for _, f := range v.listings {
		if f.evidence == facts.EvidenceController && !f.watched {
			f.load(ctx)
		}
	}
	v.readLog(ctx, v.Snapshot().Controller)
}

func (v *View) setLog(log *ctrllog.Tail, err error) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.log, v.logErr = log, err
}

func (v *View) readLog(ctx context.Context, controller facts.Controller) {
	c := v.site.client
	switch {
	case c.dump != nil && c.dump.Log(controller.Namespace) != nil:
		v.setLog(c.dump.Log(controller.Namespace), nil)
	case c.dump != nil:
		v.setLog(nil, errors.New("the input lacks the controller's log"))
	case controller.Pod == nil:
		v.setLog(nil, errors.New("the controller's pod was not found"))
	default:
		ctx, cancel := context.WithTimeout(ctx, logTimeout)
		defer cancel()
		_ = v.streamLog(ctx, controller, false) // a failure becomes a gap
	}
}

// followLog streams the leader's log, and moves on when another pod leads.
func (v *View) followLog(controller facts.Controller) {
	if controller.Pod == nil {
		v.readLog(v.watching, controller)
	}
	if controller.Pod == nil || controller.Pod.Name == v.logPod {
		return
	}
	if v.stopLog != nil {
		v.stopLog()
	}
	ctx, stop := context.WithCancel(v.watching)
	v.logPod, v.stopLog = controller.Pod.Name, stop
	go func() {
		_ = logBackoff.DelayFunc().Until(ctx, true, true, func(ctx context.Context) (bool, error) { // it fails only when ctx ends
			return apierrors.IsForbidden(v.streamLog(ctx, controller, true)), nil
		})
	}()
}

func (v *View) streamLog(ctx context.Context, controller facts.Controller, follow bool) error {
	defer v.signal()
	v.mu.Lock()
	log := v.log
	v.mu.Unlock()
	if log == nil {
		log = &ctrllog.Tail{}
	}
	stream, err := v.site.client.live.Log(ctx, controller.Pod.Namespace, controller.Pod.Name, controller.Container, logLines, follow)
	v.setLog(log, kube.Explain(err, "get", "pods/log", controller.Pod.Namespace))
	if err != nil {
		return err
	}
	defer stream.Close()
	return log.Consume(stream, v.signal)
}
