package reclaim

import (
	"slices"
	"testing"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

var recordedAt = time.Date(2026, 1, 1, 12, 0, 0, 0, time.UTC)

func TestNamesakesAreNotTheRecords(t *testing.T) {
	mark := map[string]string{"cluster": "owned"}
	soon, late := recordedAt.Add(time.Minute), recordedAt.Add(time.Hour)
	inv := &inventory{sites: []site{newSite(&facts.Snapshot{Machines: []*facts.Machine{{Ref: model.Ref{Name: "taken"}}}})}}
	for _, c := range []struct {
		name, recordedID string
		matches          []cloud.Instance
		kept             []string
		later            string
	}{
		{"unmarked, and alone", "", []cloud.Instance{{ID: "a"}}, []string{"a"}, ""},
		{"unmarked, beside a marked one", "", []cloud.Instance{{ID: "a"}, {ID: "b", Tags: mark}}, []string{"b"}, ""},
		{"another cluster's", "", []cloud.Instance{{ID: "a", Foreign: true}}, nil, ""},
		{"labelled for another cluster, as recorded", "", []cloud.Instance{{ID: "a", Foreign: true, Tags: mark}}, []string{"a"}, ""},
		{"unmarked and terminated", "", []cloud.Instance{{ID: "a", Terminated: true}}, nil, ""},
		{"still being created at the time", "", []cloud.Instance{{ID: "a", Created: soon}}, []string{"a"}, ""},
		{"a new Machine's", "", []cloud.Instance{{ID: "a", Name: "taken", Created: soon}}, nil, ""},
		{"created long after", "", []cloud.Instance{{ID: "a", Created: late}}, nil, "a"},
		{"created long after, and terminated", "", []cloud.Instance{{ID: "a", Created: late, Tags: mark, Terminated: true}}, nil, ""},
		{"an ID that is never reused", "a", []cloud.Instance{{ID: "a", Created: late, Foreign: true}}, []string{"a"}, ""},
		{"an ID that was reused", "a", []cloud.Instance{{ID: "a", Created: soon, Reusable: true}}, nil, "a"},
		{"an ID that another cluster reused", "a", []cloud.Instance{{ID: "a", Created: soon, Reusable: true, Foreign: true}}, nil, ""},
		{"an ID that could have been reused", "a", []cloud.Instance{{ID: "a", Created: recordedAt, Reusable: true}}, []string{"a"}, ""},
	} {
		stored := model.Record{InstanceID: c.recordedID, RecordedAt: recordedAt, Lookup: model.Lookup{Tags: mark}}
		var found answer
		var kept []string
		var later string
		if instance := new(Reclaimer).dropNamesakes(inv, stored, c.matches, &found); instance != nil {
			later = instance.ID
		}
		for _, instance := range found.instances {
			kept = append(kept, instance.ID)
		}
		if !slices.Equal(kept, c.kept) || later != c.later {
			t.Errorf("%s: kept %v, and %q came later", c.name, kept, later)
		}
	}
}
