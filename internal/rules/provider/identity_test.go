package provider

import (
	"slices"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

func TestSame(t *testing.T) {
	for _, tt := range []struct {
		a, b string
		want bool
	}{
		{"aws:///us-east-2a/i-1", "aws:///us-east-2a/i-1", true},
		{"aws:///us-east-2a/i-1", "aws:///us-east-2a/i-2", false},
		{"azure://" + azureID, "azure://" + strings.ToLower(azureID), true},
		{"gce://p/z/m", "gce://p/y/m", false},
		{"gce://p/z/m", "gce://q/z/m", false},
		{"hcloud://42", "hcloud://42", true},
		{"", "", false},
	} {
		if got := Same(InstanceAt(tt.a), InstanceAt(tt.b)); got != tt.want {
			t.Errorf("%q and %q: got %v", tt.a, tt.b, got)
		}
	}
}

func TestNames(t *testing.T) {
	for _, tt := range []struct {
		group, provider, lookup string
		want                    []string
	}{
		{api.OpenShift.Group, Azure, "", []string{"shop-workers-abcde"}},
		{api.ClusterAPI.Group, AWS, "vm", []string{"vm"}},
		{api.ClusterAPI.Group, Azure, "", []string{"shop-workers-abcde", "shop-work-abcde"}},
		{api.ClusterAPI.Group, VSphere, "vm", []string{"vm", "shop-workers-abcde", "shop-work-abcde"}},
	} {
		r := model.Record{Machine: model.Ref{APIGroup: tt.group, Name: "shop-workers-abcde"}, Provider: tt.provider}
		r.Lookup.Name = tt.lookup
		if got := Names(r); !slices.Equal(got, tt.want) {
			t.Errorf("%s on %s: got %v, want %v", tt.group, tt.provider, got, tt.want)
		}
	}
}

func TestScannable(t *testing.T) {
	for _, tt := range []struct {
		provider, group string
		want            bool
	}{
		{VSphere, api.OpenShift.Group, true},
		{BareMetal, api.OpenShift.Group, false},
		{AWS, api.ClusterAPI.Group, true},
		{VSphere, api.ClusterAPI.Group, false},
		{OpenStack, api.ClusterAPI.Group, false},
		{AWS, "machine.sapcloud.io", false},
	} {
		if got := Scannable(tt.provider, tt.group); got != tt.want {
			t.Errorf("%s on %s: got %v", tt.group, tt.provider, got)
		}
	}
}

func TestAnUnexplainedInstanceGetsNoDeleteCommand(t *testing.T) {
	got := Advise(model.Record{Provider: AWS, InstanceID: "i-1", Region: "us-east-2", Node: "a", State: model.StateUnexplained})
	if got.Inspect == "" || got.Delete != "" || got.Withheld != "it is unexplained" || got.Leaks != "" {
		t.Errorf("got %+v", got)
	}
}
