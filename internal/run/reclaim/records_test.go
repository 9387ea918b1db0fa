package reclaim

import (
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestWordsThatNameARecord(t *testing.T) {
	stored := model.Record{Machine: model.Ref{Name: "worker", UID: "uid"}, InstanceID: "/group/VM", Lookup: model.Lookup{Name: "host"}}
	for word, want := range map[string]bool{
		"worker": true, "machine/worker": true, "uid": true, "/GROUP/vm": true, "host": true, "Worker": false, "VM": false, "machine/host": false,
	} {
		if got := isNamed(stored, word); got != want {
			t.Errorf("%q: got %t", word, got)
		}
	}
	for _, word := range []string{"", "machine/"} {
		if isNamed(model.Record{}, word) {
			t.Errorf("%q names a record that has no name", word)
		}
	}
}

func TestWhichRecordsAreThisServers(t *testing.T) {
	shop := []site{newSite(&facts.Snapshot{Cluster: model.Cluster{InfraID: "shop"}})}
	for _, c := range []struct {
		name                       string
		sites                      []site
		group, infraID, server, ca string
		want                       bool
	}{
		{"its infraID, at another address", shop, api.OpenShift.Group, "shop", "b", "other", true},
		{"an earlier cluster at its address", shop, api.OpenShift.Group, "lab", "a", "ca", false},
		{"a workload cluster that it no longer has", shop, api.ClusterAPI.Group, "lab", "a", "ca", true},
		{"unreachable, at its address", nil, api.OpenShift.Group, "lab", "a", "ca", true},
		{"unreachable, with no CA recorded", nil, api.OpenShift.Group, "lab", "a", "", true},
		{"unreachable, with another CA", nil, api.OpenShift.Group, "lab", "a", "other", false},
		{"unreachable, at another address", nil, api.OpenShift.Group, "lab", "b", "ca", false},
	} {
		inv := &inventory{server: "a", serverCA: "ca", sites: c.sites}
		stored := model.Record{Machine: model.Ref{APIGroup: c.group}, InfraID: c.infraID, Server: c.server, ServerCA: c.ca}
		if got := inv.owns(stored); got != c.want {
			t.Errorf("%s: got %t", c.name, got)
		}
	}
}
