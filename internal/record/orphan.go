package record

import (
	"cmp"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"

	corev1 "k8s.io/api/core/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Format is that of the orphan records which this release writes.
const Format = 1

// Labels are in the order in which a record passes through them, so that listing each in turn misses none.
var Labels = []string{PendingLabel, orphanLabel}

// LabelOf is the one that a record's ConfigMap bears.
func LabelOf(r model.Record) string {
	if r.State == model.StatePending {
		return PendingLabel
	}
	return orphanLabel
}

// ScanReason is the reason in a record made by a scan, which has no Machine.
const ScanReason = "scan"

// AheadReason is the reason in a pending record whose run has seen nothing for or against the termination.
// Stored records are compared with it, so its words are part of the format.
const AheadReason = "its deletion was requested"

// errNewer marks a record written by a later release.
var errNewer = errors.New("it is in a newer format; upgrade the plugin to read it")

var safeKey = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,62}[a-z0-9]$`)

// Name is a record's ConfigMap name and, with ".json", its file name.
func Name(r model.Record) string {
	key := cmp.Or(r.Machine.UID, r.ProviderID)
	if !safeKey.MatchString(key) {
		key = fmt.Sprintf("%x", sha256.Sum256([]byte(key)))[:32]
	}
	return "orphan-" + key
}

// Title is what a person calls the record.
func Title(r model.Record) string { return cmp.Or(r.Machine.Name, r.InstanceID, r.ProviderID) }

// OfMachine is true of a record that was made of a Machine, or by a scan that had evidence of one.
func OfMachine(r model.Record) bool {
	if r.Reason == ScanReason {
		return r.Evidence != ""
	}
	return r.Machine.Name != ""
}

// Encode writes the current format.
func Encode(r model.Record) ([]byte, error) {
	r.FormatVersion = Format
	data, err := json.MarshalIndent(r, "", "  ")
	return append(data, '\n'), err
}

// Decode reads any released format.
func Decode(data []byte) (model.Record, error) {
	var header struct {
		FormatVersion int `json:"formatVersion"`
	}
	if json.Unmarshal(data, &header) == nil && header.FormatVersion > Format {
		return model.Record{}, errNewer
	}
	var r model.Record
	if err := json.Unmarshal(data, &r); err != nil {
		return model.Record{}, fmt.Errorf("it is damaged: %w", err)
	}
	nameless := r.Machine.UID == "" && r.ProviderID == ""
	if r.FormatVersion < 1 || nameless {
		return model.Record{}, errors.New("it is damaged: it lacks a formatVersion, or both a Machine UID and a providerID")
	}
	if r.Reason == ScanReason && r.Machine.APIGroup == "" { // the first release named none where the cluster had no Machine
		r.Machine.APIGroup = api.OpenShift.Group
	}
	return r, nil
}

// FromConfigMap reads the cluster's copy of a record.
func FromConfigMap(configMap *corev1.ConfigMap) (model.Record, error) {
	r, err := Decode([]byte(configMap.Data[DataKey]))
	if err != nil {
		return r, fmt.Errorf("leaving ConfigMap %s/%s alone: %w", configMap.Namespace, configMap.Name, err)
	}
	return r, nil
}

// Same is true of two copies of one record.
func Same(a, b model.Record) bool { return key(a) == key(b) }

func key(r model.Record) string { return r.InfraID + "/" + r.ClusterID + "/" + Name(r) }

// Merge keeps one copy of each record, oldest record first. The identity is the first copy's, so that
// a forged ConfigMap cannot displace a local file; the state is the latest copy's.
func Merge(copies ...[]model.Record) []model.Record {
	var merged []model.Record
	index := map[string]int{}
	for _, r := range slices.Concat(copies...) {
		if i, seen := index[key(r)]; !seen {
			index[key(r)], merged = len(merged), append(merged, r)
		} else if supersedes(r, merged[i]) {
			merged[i].Doubt, merged[i].Astray = doubtAfter(r, merged[i]), cmp.Or(merged[i].Astray, r.Astray)
			merged[i].State, merged[i].Leftovers, merged[i].UpdatedAt = r.State, r.Leftovers, r.UpdatedAt
			merged[i].UpdatedBy, merged[i].UpdatedWhy, merged[i].Evidence = r.UpdatedBy, r.UpdatedWhy, r.Evidence
		} else {
			merged[i].Doubt = doubtAfter(merged[i], r)
		}
	}
	slices.SortStableFunc(merged, func(a, b model.Record) int {
		return cmp.Or(a.RecordedAt.Compare(b.RecordedAt), cmp.Compare(Title(a), Title(b)))
	})
	return merged
}

// doubtAfter lets only a run that has watched the deletion withdraw an earlier doubt.
func doubtAfter(r, earlier model.Record) string {
	if r.Reason == AheadReason {
		return earlier.Doubt
	}
	return r.Doubt
}

// supersedes lets a pending copy give way to any other, whichever came later.
func supersedes(r, other model.Record) bool {
	if (r.State == model.StatePending) != (other.State == model.StatePending) {
		return other.State == model.StatePending
	}
	return r.UpdatedAt.After(other.UpdatedAt)
}

// MayReplace is false where saving a record would put a pending one in the place of a copy that knows more.
func MayReplace(r, earlier model.Record) bool {
	return r.State != model.StatePending || earlier.State == "" || earlier.State == model.StatePending
}

// Of is true if a record is this cluster's. A name alone never says so.
func Of(r model.Record, c model.Cluster) bool {
	switch {
	case r.ClusterID != "" && c.ClusterID != "":
		infraAgrees := r.InfraID == c.InfraID || r.InfraID == "" || c.InfraID == ""
		return r.ClusterID == c.ClusterID && infraAgrees
	case r.InfraID != "":
		return r.InfraID == c.InfraID
	}
	return r.ClusterID == "" && r.Server == c.Server
}

// Completed fills the gaps in a record's identity from an earlier copy, whose sources may be gone by now.
func Completed(r, earlier model.Record) model.Record {
	r.ProviderID, r.InstanceID = cmp.Or(r.ProviderID, earlier.ProviderID), cmp.Or(r.InstanceID, earlier.InstanceID)
	r.Node = cmp.Or(r.Node, earlier.Node)
	if r.Why == "" && earlier.Why != "" {
		r.RecordedBy, r.Why = earlier.RecordedBy, earlier.Why
	}
	r.Doubt, r.HoldsEtcd = doubtAfter(r, earlier), r.HoldsEtcd || earlier.HoldsEtcd
	r.Region, r.Zone = cmp.Or(r.Region, earlier.Region), cmp.Or(r.Zone, earlier.Zone)
	if len(r.Lookup.Addresses) == 0 && len(earlier.Lookup.Addresses) > 0 {
		r.Lookup.Addresses = earlier.Lookup.Addresses
	}
	scope := map[string]string{}
	maps.Copy(scope, earlier.Lookup.Scope)
	maps.Copy(scope, r.Lookup.Scope)
	r.Lookup.Scope = scope
	return r
}
