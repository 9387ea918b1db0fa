package cluster

import (
	"cmp"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/util/version"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/provider"
)

type bareMetalHost struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		ConsumerRef           corev1.ObjectReference `json:"consumerRef"`
		Online                bool                   `json:"online"`
		AutomatedCleaningMode string                 `json:"automatedCleaningMode"`
		ExternallyProvisioned bool                   `json:"externallyProvisioned"`
	} `json:"spec"`
	Status struct {
		PoweredOn    bool               `json:"poweredOn"`
		ErrorType    string             `json:"errorType"`
		ErrorMessage string             `json:"errorMessage"`
		Conditions   []metav1.Condition `json:"conditions"`
		Provisioning struct {
			State string `json:"state"`
		} `json:"provisioning"`
	} `json:"status"`
}

func (h *bareMetalHost) host() facts.Host {
	host := facts.Host{
		Ref: refOf(hosts.Group, hosts.Kind, h), Labels: h.Labels, Consumer: h.Spec.ConsumerRef.Name,
		State: h.Status.Provisioning.State, Error: h.Status.ErrorMessage, ErrorType: h.Status.ErrorType,
		Wipes: h.Spec.AutomatedCleaningMode != "disabled" && !h.Spec.ExternallyProvisioned,
	}
	if host.Error != "" && h.Status.ErrorType != "" {
		host.Error = h.Status.ErrorType + ": " + host.Error
	}
	available := host.State == "available" || host.State == "ready"
	host.Spare = available && host.Consumer == "" && host.Error == "" && h.DeletionTimestamp == nil && !h.Spec.ExternallyProvisioned
	return host
}

// hostSelector is nil except on bare metal.
func hostSelector(providerName string, spec json.RawMessage) labels.Selector {
	if !provider.OnHosts(providerName) {
		return nil
	}
	var parsed struct {
		HostSelector metav1.LabelSelector `json:"hostSelector"`
	}
	_ = json.Unmarshal(spec, &parsed) // without a spec, any host will do
	// Metal3 spells its operators as kubectl does.
	operators := map[metav1.LabelSelectorOperator]metav1.LabelSelectorOperator{
		"in": "In", "=": "In", "==": "In", "notin": "NotIn", "!=": "NotIn", "exists": "Exists", "!": "DoesNotExist",
	}
	for i, e := range parsed.HostSelector.MatchExpressions {
		parsed.HostSelector.MatchExpressions[i].Operator = cmp.Or(operators[e.Operator], e.Operator)
	}
	return selectorOf(&parsed.HostSelector)
}

// staysOn is true where OpenShift's controller waits for a host to be off, and from 4.19 no longer switches it off.
func (h *bareMetalHost) staysOn(release string) bool {
	parsed, err := version.ParseGeneric(release)
	switchesOff := err == nil && parsed.LessThan(version.MajorMinor(4, 19))
	return h.Spec.ExternallyProvisioned && h.Spec.Online && h.Status.PoweredOn && !switchesOff
}

func onHost(m *facts.Machine) bool { return provider.OnHosts(m.Instance.Provider) }
