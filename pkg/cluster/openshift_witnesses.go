package cluster

import (
	"cmp"
	"regexp"
	"slices"

	configv1 "github.com/openshift/api/config/v1"
	machinev1 "github.com/openshift/api/machine/v1"
	machinev1beta1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/life"
)

// addWitnesses takes down what the Machines, their sets and the control plane's operators say.
func (a openShift) addWitnesses(v *View, s *facts.Snapshot, read map[*facts.Machine]*machinev1beta1.Machine) {
	h := newHearing(v, s)
	for m, object := range read {
		m.Chain = []*facts.Witness{h.witness(refOf(a.api.Group, "Machine", object), object, accountOfMachine(h, m, object))}
	}
	for _, request := range objects[*credentialsRequest](v, facts.EvidencePlacement) {
		if request.Spec.SecretRef.Namespace == a.namespace {
			w := h.hear(credentialsRequests.Group, credentialsRequests.Kind, request, request.Status)
			w.Statements = slices.DeleteFunc(w.Statements, func(s facts.Statement) bool { return !s.Grave }) // the rest are False when all is well
			s.Witnesses = append(s.Witnesses, w)
		}
	}
	for _, set := range objects[*machinev1beta1.MachineSet](v, facts.EvidenceSets) {
		s.Witnesses = append(s.Witnesses, overseeing(h.hear(a.api.Group, "MachineSet", set, reencode(set.Status))))
	}
	for _, set := range objects[*machinev1.ControlPlaneMachineSet](v, facts.EvidenceControlPlane) {
		if set.Spec.State == machinev1.ControlPlaneMachineSetStateActive {
			s.Witnesses = append(s.Witnesses, following(h.hear(a.api.Group, controlPlaneSets.Kind, set, reencode(set.Status))))
		}
	}
	for _, etcd := range objects[*etcdOperator](v, facts.EvidenceEtcd) {
		s.Witnesses = append(s.Witnesses, following(h.hear(etcds.Group, etcds.Kind, etcd, reencode(etcd.Status))))
	}
	h.hearHosts(v, s)
	h.addNodes(s)
}

func accountOfMachine(h hearing, m *facts.Machine, object *machinev1beta1.Machine) account {
	if m.Node != "" && m.Deletion == nil { // a provider leaves an old failure in its own status for good
		return h.recall(object, func() account { return machineStatus(object.Status).account() })
	}
	status := machineStatus(object.Status)
	status.Conditions = append(status.Conditions, statusOf(rawOf(object.Status.ProviderStatus)).Conditions...)
	return status.account()
}

// machineStatus is reencode without its cost, which a fleet multiplies.
func machineStatus(status machinev1beta1.MachineStatus) anyStatus {
	plain := anyStatus{ErrorReason: string(ptr.Deref(status.ErrorReason, "")), ErrorMessage: ptr.Deref(status.ErrorMessage, "")}
	for _, c := range status.Conditions {
		plain.Conditions = append(plain.Conditions, anyCondition{
			Type: string(c.Type), Status: string(c.Status), Severity: string(c.Severity), Reason: c.Reason, Message: c.Message,
			LastTransitionTime: lenientTime{c.LastTransitionTime.UTC()},
		})
	}
	return plain
}

func overseeing(w *facts.Witness) *facts.Witness {
	w.Oversees = true
	return w
}

// following is for an operator of the masters, which is Degraded whenever one of them restarts or is replaced.
func following(w *facts.Witness) *facts.Witness {
	for i, statement := range w.Statements {
		if statement.Kind == facts.Specific && operatorsOwn.MatchString(statement.Subject) {
			w.Statements[i].Kind = facts.Summary
		}
	}
	return overseeing(w)
}

var operatorsOwn = regexp.MustCompile(`^(\w*Degraded|Error) is `)

func joiningOf(status machinev1beta1.MachineStatus) facts.Joining {
	joining := facts.Joining{Addresses: status.Addresses}
	for _, c := range status.Conditions {
		if c.Type == machinev1beta1.InstanceExistsCondition && c.Status == corev1.ConditionTrue {
			joining.InstanceAt = c.LastTransitionTime.Time
		}
	}
	return joining
}

// credentialsRequest has an operator make the Secret with which a controller reaches the cloud.
type credentialsRequest struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		SecretRef corev1.SecretReference `json:"secretRef"`
	} `json:"spec"`
	Status anyStatus `json:"status"`
}

var credentialsRequests = kube.ResourceOf[credentialsRequest]("cloudcredential.openshift.io", "v1", "credentialsrequests", "CredentialsRequest")

// credentialsListing is nil unless some Machine is late to get an instance.
func credentialsListing(v *View, s *facts.Snapshot) *listing {
	isLate := func(m *facts.Machine) bool { return !m.HasInstance() && life.Of(s, m).Overdue() }
	if !v.intent.Diagnose || !slices.ContainsFunc(s.Machines, isLate) {
		return nil
	}
	return v.listing(facts.EvidencePlacement, kube.Query{Resource: credentialsRequests})
}

// machineConfiguration is the part of that object which records the oldest boot image in use.
type machineConfiguration struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Skew struct {
			Automatic, Manual struct {
				Release string `json:"ocpVersion"`
			}
		} `json:"bootImageSkewEnforcementStatus"`
	} `json:"status"`
}

var machineConfigurations = kube.ResourceOf[machineConfiguration](etcds.Group, "v1", "machineconfigurations", "MachineConfiguration")

// bootImageListing is nil unless some instance is late to join.
func bootImageListing(v *View, s *facts.Snapshot) *listing {
	isLate := func(m *facts.Machine) bool {
		place := life.Of(s, m)
		return place.Stage == life.Node && place.Overdue()
	}
	if !v.intent.Diagnose || !slices.ContainsFunc(s.Machines, isLate) {
		return nil
	}
	return v.listing(facts.EvidencePlacement, kube.Query{Resource: machineConfigurations})
}

func bootImage(v *View) facts.BootImage {
	for _, configuration := range objects[*machineConfiguration](v, facts.EvidencePlacement) {
		if release := cmp.Or(configuration.Status.Skew.Automatic.Release, configuration.Status.Skew.Manual.Release); release != "" {
			return facts.BootImage{Release: release, Recorded: true}
		}
	}
	for _, version := range objects[*configv1.ClusterVersion](v, facts.EvidenceIdentity) {
		if history := version.Status.History; len(history) > 0 {
			return facts.BootImage{Release: history[len(history)-1].Version}
		}
	}
	return facts.BootImage{}
}
