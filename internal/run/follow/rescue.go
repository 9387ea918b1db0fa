package follow

import (
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Rescue says, for someone who has interrupted the watch, whether the instance can still be saved, and how if it can.
// It is empty if no deletion was seen under way.
func (f *Follower) Rescue() (verdict string, how *model.Finding) {
	if f.Cause() == nil || !f.tracker.machine.MayHaveInstance() {
		return "", nil
	}
	m := f.tracker.machine
	if f.tracker.progress.Stage >= facts.StageInstance {
		return "it is too late to save the instance, whose termination has been asked for", nil
	}
	keep := f.keepInstance(m)
	if !keep.Applies() {
		return "the instance has not been touched yet, but there is no safe way to stop its termination", nil
	}
	return "the instance can still be saved", &model.Finding{
		Check: f.Cause().Check, Severity: model.Info, Object: m.Ref, Related: []model.Ref{}, Remedy: remedy.Of(keep),
		Message: "The deletion cannot be cancelled, but when it was last seen it had not reached the instance.",
	}
}

func (f *Follower) keepInstance(m *facts.Machine) remedy.Option {
	if key := m.API.LateHookAnnotation; key != "" {
		return remedy.Safe("Hold it before the termination; the drain goes on", f.lastSeen.CLI.On("annotate", m.Ref, key+"=kubectl-machine")).
			UndoneBy(f.lastSeen.CLI.On("annotate", m.Ref, key+"-"))
	}
	if m.ControlPlane() { // forcing would get past etcd's hook and guards
		return remedy.Option{}
	}
	return remedy.Destructive("Remove the Machine at once; it is lost, and the instance runs on as a recorded orphan",
		f.lastSeen.CLI.Plugin("delete", m.Name, "-n", m.Namespace, "--force-finalizers", "--force-after=0", "--ignore", "force-unsafe"))
}
