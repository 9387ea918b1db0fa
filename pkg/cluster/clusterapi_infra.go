package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/etcd/distribution"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var errNotServed = errors.New("the cluster does not serve this kind")

// providerObject is any provider's InfraMachine, InfraCluster or control plane.
type providerObject struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              json.RawMessage `json:"spec"`
	Status            json.RawMessage `json:"status"`
}

func infraResource(group, version, name, kind string) kube.Resource {
	return kube.ResourceOf[providerObject](group, version, cmp.Or(name, strings.ToLower(kind)+"s"), kind)
}

func (i *providerObject) providerID() string {
	var spec struct {
		ProviderID string `json:"providerID"`
	}
	_ = json.Unmarshal(i.Spec, &spec) // absent until the instance exists
	return spec.ProviderID
}

func (i *providerObject) model(r kube.Resource) *facts.Infra {
	infra := &facts.Infra{
		Ref: refOf(r.Group, r.Kind, i), Version: r.Version, Resource: r.Name, ResourceVersion: i.ResourceVersion, Finalizers: i.Finalizers,
	}
	if i.DeletionTimestamp != nil {
		infra.DeletedAt = i.DeletionTimestamp.Time
	}
	var status struct {
		FailureMessage string              `json:"failureMessage"`
		Conditions     []providerCondition `json:"conditions"`
	}
	_ = json.Unmarshal(i.Status, &status) // providers differ; take what fits
	infra.Error = status.FailureMessage
	for _, c := range status.Conditions {
		reason := strings.ToLower(c.Reason)
		fitsDeletion := strings.Contains(reason, "delet") || c.LastTransitionTime.After(infra.DeletedAt)
		aboutDeletion := !infra.DeletedAt.IsZero() && fitsDeletion
		infra.Terminated = infra.Terminated || c.saysTerminated()
		warnsOfDeletion := c.Severity == "Warning" && aboutDeletion
		serious := c.Severity == "Error" || warnsOfDeletion || namesFailure(reason)
		if c.Status != "True" && serious {
			if stepCount.MatchString(c.Message) {
				c.Message = ""
			}
			infra.Error = cmp.Or(infra.Error, c.Message, c.Reason)
			if aboutDeletion {
				infra.Error, infra.Stuck = cmp.Or(c.Message, c.Reason), true
			}
		}
	}
	if isPaused(i) {
		infra.Error, infra.Stuck = "it has annotation "+pausedAnnotation+", so its provider ignores it", true
		infra.PausedBy = pausedAnnotation
	}
	return infra
}

// stepCount is all that an old Ready condition says.
var stepCount = regexp.MustCompile(`^\d+ of \d+ completed$`)

// providerCondition has the fields of both versions.
type providerCondition struct {
	Type, Status, Severity, Reason, Message string
	LastTransitionTime                      metav1.Time
}

// saysTerminated goes by the instance's own condition, as AWS and Azure name it. They give the same reason for a load balancer or a NIC.
func (c providerCondition) saysTerminated() bool {
	ofInstance := c.Type == "InstanceReady" || c.Type == "VMRunning"
	return ofInstance && c.Status == "False" && c.Reason == "Deleted"
}

// namesFailure is true of a condition's reason that tells of an error, and not of a wait.
func namesFailure(reason string) bool {
	reason = strings.ToLower(reason)
	return strings.Contains(reason, "fail") || strings.Contains(reason, "error")
}

// providerListings read the providers' objects that the Cluster and its Machines refer to.
func (a clusterAPI) providerListings(ctx context.Context, v *View) []*listing {
	var listings []*listing
	tried := map[string]bool{}
	v.extraGaps = nil
	want := func(evidence facts.Evidence, ref model.Ref) {
		key := string(evidence) + ref.APIGroup + ref.Kind
		if tried[key] || ref.APIGroup == "" || ref.APIGroup == api.ClusterAPI.Group {
			return
		}
		tried[key] = true
		r, err := v.site.infraResource(ctx, ref.APIGroup, ref.Kind)
		if err == nil {
			query := kube.Query{Resource: r, Namespace: v.site.namespace}
			listings = append(listings, &listing{kind: kindOf(evidence), source: v.site.client.source, query: query})
		} else if !errors.Is(err, errNotServed) {
			v.extraGaps = append(v.extraGaps, kindOf(evidence).gap(err.Error()))
		}
	}
	for _, object := range a.own(v) {
		ref := latest(object).Spec.InfrastructureRef
		want(facts.EvidenceReferences, model.Ref{APIGroup: ref.APIGroup, Kind: ref.Kind})
		if ref.Kind == kindVSphereMachine {
			want(facts.EvidencePlacement, model.Ref{APIGroup: ref.APIGroup, Kind: kindVSphereVM})
		}
		if owner := ownerOf(object); ownsPlane(owner) {
			want(facts.EvidenceControlPlane, owner)
		}
	}
	if cluster := clusterObject(v); cluster != nil {
		want(facts.EvidenceInfraCluster, cluster.Spec.InfrastructureRef.in(cluster.Namespace))
		if !hasHostedPlane(cluster) {
			want(facts.EvidenceControlPlane, cluster.Spec.ControlPlaneRef.in(cluster.Namespace))
		} else if cluster.Spec.ControlPlaneRef.Kind == kindEKSControlPlane {
			want(facts.EvidencePlacement, cluster.Spec.ControlPlaneRef.in(cluster.Namespace))
		}
	}
	if v.intent.Diagnose {
		a.wantWitnesses(v, want)
	}
	return listings
}

func hasHostedPlane(cluster *owner) bool {
	plane := distribution.OfKind(cluster.Spec.ControlPlaneRef.Kind)
	return plane != nil && plane.Hosted
}

// infraResource asks discovery about one group only, and once per kind.
func (s *Site) infraResource(ctx context.Context, group, kind string) (kube.Resource, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.infra[group+"/"+kind]
	if !known {
		var err error
		if r, err = s.client.discover(ctx, group, kind); err != nil {
			return r, err
		}
		if s.infra == nil {
			s.infra = map[string]kube.Resource{}
		}
		s.infra[group+"/"+kind] = r
	}
	if r.Kind == "" {
		return r, errNotServed
	}
	return r, nil
}

func (s *Site) knownInfra(group, kind string) kube.Resource {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.infra[group+"/"+kind]
}

func (s *Site) unserved(group, kind string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	r, known := s.infra[group+"/"+kind]
	return known && r.Kind == ""
}

// discover returns the zero Resource for a kind that is not served.
func (c *Client) discover(ctx context.Context, group, kind string) (kube.Resource, error) {
	if c.live == nil {
		return infraResource(group, "", "", kind), nil
	}
	for _, version := range slices.Compact(c.versions(group)) {
		resources, err := c.live.Resources(ctx, group+"/"+version)
		if err != nil {
			return kube.Resource{}, kube.Explain(err, "discover", group, "")
		}
		for _, r := range resources {
			if r.Kind == kind && !strings.Contains(r.Name, "/") {
				return infraResource(group, version, r.Name, kind), nil
			}
		}
	}
	return kube.Resource{}, nil
}
