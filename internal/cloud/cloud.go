// Package cloud is what the plugin asks of every cloud. Each has a package of its own below this one.
package cloud

import (
	"cmp"
	"context"
	"errors"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Cloud is one cluster's place in one cloud, as the user's credentials see it. It reports, and draws no conclusion.
// A record only says what to look for: where to look comes from the Owner and the user's configuration.
type Cloud interface {
	// Outside is the proof of scope. It says why a record is about some other place, and makes no request.
	Outside(model.Record) string
	// Prove is the proof of ownership. It refuses another cluster's instance, and returns ErrNoMark where nothing tells.
	Prove(context.Context, Instance, model.Record) (proof string, err error)

	// Find goes by the record's instance ID, or else by its exact name. What is not there is no error, unless it may be Unseen.
	Find(context.Context, model.Record) ([]Instance, error)
	// List returns the instances that bear the cluster's mark, or ErrNoMark. With Unseen, it returns those that it could see.
	List(context.Context) ([]Instance, error)
	// Parts returns what the provider would remove besides the record's instances, and the disks that it would spare. See PassedOver.
	Parts(context.Context, model.Record, []Instance) ([]model.Leftover, error)
	// DryRun changes nothing. It returns the error that removing all this would meet, or Unseen where it cannot tell.
	DryRun(context.Context, []Instance, []model.Leftover) error

	// Terminate returns nil once it has seen that nothing can bring the instance back.
	Terminate(context.Context, Instance) error
	// Remove does the same for a part, and succeeds for one that is gone.
	Remove(context.Context, model.Leftover) error
}

// ConsoleReader is a Cloud that keeps what its instances print while they boot.
type ConsoleReader interface {
	Console(context.Context, model.Record) (string, error)
}

// ConsoleLines is how much of a console's end is kept.
const ConsoleLines = 500

var (
	// ErrNoMark is for a cluster whose provider does not mark its instances.
	ErrNoMark = errors.New("nothing marks this cluster's instances")
	// ErrNotFound is a cloud's answer to a termination. It does not prove that the instance is gone.
	ErrNotFound = errors.New("the cloud denies that the instance exists, though it has just shown it")
)

// Unseen says which part of the cloud gave no answer, so that an empty result proves nothing.
type Unseen string

func (u Unseen) Error() string { return string(u) }

// IsUnseen is true of an answer that is only partial.
func IsUnseen(err error) bool { return errors.As(err, new(Unseen)) }

// PassedOver comes with parts that are complete but for these places, where nothing suggests that one lies.
type PassedOver []string

func (p PassedOver) Error() string {
	return text.List(p) + " could not be searched; if the instance was ever moved there, look for its disk"
}

// Instance is an instance as its provider reports it.
type Instance struct {
	ID, ProviderID, Name, Zone string
	// Handle is the provider's own key, which is never given to another instance. Reusable is true where ID may be.
	Handle    string
	Reusable  bool
	Created   time.Time
	Addresses []string
	// Tags and Scope are as in a record.
	Tags, Scope map[string]string
	// Foreign is true if it bears another cluster's mark, and not the Owner's.
	Foreign bool
	// ManagedBy names what manages the instance, if that is not a Machine; Namespace and Machine name its Machine, if it says so.
	ManagedBy, Namespace, Machine string
	// Origin words what shows that a Machine's provider has made it; empty if nothing on it does.
	Origin string
	// ControlPlane is true if its provider has tagged it as such. Network is empty where clusters are told apart otherwise.
	ControlPlane bool
	Network      string
	// Protection says what keeps it from being deleted, and how to lift that, where that shows at a glance.
	Protection string
	// DeletedDisks holds the IDs of the disks, other than the one it boots from, that its termination would delete.
	DeletedDisks []string
	// Terminated is true from the moment that nothing can bring it back.
	Terminated bool
}

// Identity is the instance as a Machine would name it.
func (i Instance) Identity() facts.Instance {
	return facts.Instance{ProviderID: i.ProviderID, ID: i.ID, Zone: i.Zone, Lookup: model.Lookup{Name: i.Name, Scope: i.Scope}}
}

// Protected refuses the first of these instances that shows a protection.
func Protected(instances []Instance) error {
	for _, instance := range instances {
		if instance.Protection != "" {
			return ending.Refused("%s", instance.Protection)
		}
	}
	return nil
}

// Owner is the cluster whose instances are asked about.
type Owner struct {
	APIGroup, Namespace, InfraID string
	// Live is false of a cluster that cannot be asked, which has no Instances.
	Live bool
	// Region is the live cluster's; empty if it is not known.
	Region string
	// Instances are those of its Machines on this cloud. Places are where else its configuration and its Nodes put any.
	Instances, Places []facts.Instance
	// Profile picks among the user's own configurations.
	Profile string
}

// OnClusterAPI tells whose marks to look for: Cluster API's, or else OpenShift's. No cloud is opened for any other.
func (o Owner) OnClusterAPI() bool { return api.Of(o.APIGroup).Providers == api.ClusterAPIProviders }

// Scope returns all values that the cluster has for a key, or else that of the first of these environment variables that is set.
func (o Owner) Scope(key string, variables ...string) []string {
	values := valuesOf(key, slices.Concat(o.Instances, o.Places))
	for _, variable := range variables {
		if value := os.Getenv(variable); value != "" && len(values) == 0 {
			values = []string{value}
		}
	}
	return values
}

// Only is Scope for a key that has one value; empty if it has none, or several.
// Instances that exist outweigh a spec, which may be mistyped.
func (o Owner) Only(key string, variables ...string) string {
	existing := slices.DeleteFunc(slices.Clone(o.Instances), func(instance facts.Instance) bool { return instance.ProviderID == "" })
	values := valuesOf(key, existing)
	if len(values) == 0 {
		values = o.Scope(key, variables...)
	}
	if len(values) != 1 {
		return ""
	}
	return values[0]
}

func valuesOf(key string, instances []facts.Instance) []string {
	var values []string
	for _, instance := range instances {
		if value := instance.Lookup.Scope[key]; value != "" && !HasFold(values, value) {
			values = append(values, value)
		}
	}
	return values
}

// Runs is true if one of the cluster's Machines has this instance.
func (o Owner) Runs(id string) bool {
	return id != "" && slices.ContainsFunc(o.Instances, func(instance facts.Instance) bool { return strings.EqualFold(instance.ID, id) })
}

// HasFold ignores case, which differs between a cloud's IDs and the cluster's copies of them.
func HasFold(all []string, one string) bool {
	return slices.ContainsFunc(all, func(other string) bool { return strings.EqualFold(other, one) })
}

// NameOf is the name that a record's instance was given.
func NameOf(r model.Record) string { return cmp.Or(r.Lookup.Name, r.Machine.Name) }
