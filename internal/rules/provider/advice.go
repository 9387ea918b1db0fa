package provider

import (
	"cmp"
	"maps"
	"regexp"
	"strings"
	"time"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/remedy/shell"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Advice is how to deal with a recorded instance by hand. What the record cannot support is empty.
type Advice struct {
	Inspect string `json:"inspect,omitempty"`
	Delete  string `json:"delete,omitempty"`
	// Withheld says why there is no Delete, where the record would support one.
	Withheld string `json:"withheld,omitempty"`
	// Leaks is what else is left behind.
	Leaks string `json:"leaks,omitempty"`
}

// RecordOf is what identifies a Machine's instance.
func RecordOf(m *facts.Machine, cluster model.Cluster) model.Record {
	i := m.Instance
	return model.Record{
		Machine: m.Ref, Provider: i.Provider, ProviderID: i.ProviderID, InstanceID: i.ID, Region: i.Region, Zone: i.Zone, Lookup: i.Lookup,
		InfraID: cluster.InfraID, ClusterID: cluster.ClusterID, Server: cluster.Server, Node: m.Node, Finalizers: append([]string{}, m.Finalizers...),
		HoldsEtcd: m.HoldsEtcd(),
	}
}

// Advise derives commands from a record. They are never stored, since a record can be forged.
func Advise(record model.Record) Advice {
	var advice Advice
	var leaks []string
	if record.Node != "" {
		leaks = append(leaks, "Node "+record.Node)
	}
	if r := find(record.Provider); r != nil {
		values := valuesOf(record)
		advice.Inspect, advice.Delete = command(r.inspect, values), command(r.delete, values)
		if advice.Delete == "" && wantsOnlyADate(r.delete, record) {
			advice.Withheld = "the record has no date by which to tell its instance from a later one of that name"
		}
		if more, ok := fill(r.leaks, values); ok && more != "" {
			leaks = append(leaks, more)
		}
		if r.clusterAPILeaks != "" && api.Of(record.Machine.APIGroup).Providers == api.ClusterAPIProviders {
			leaks = append(leaks, r.clusterAPILeaks)
		}
	}
	if record.State == model.StateUnexplained {
		record.Withheld, leaks = cmp.Or(record.Doubt, "it is unexplained"), nil
	}
	if record.Withheld != "" && advice.Delete != "" {
		advice.Delete, advice.Withheld = "", record.Withheld
	}
	advice.Leaks = strings.Join(leaks, "; ")
	return advice
}

// wantsOnlyADate is true if the record would support one of the commands, had it any date.
func wantsOnlyADate(templates []string, record model.Record) bool {
	record.RecordedAt = time.Unix(0, 0)
	return command(templates, valuesOf(record)) != ""
}

// Console is the command that shows a recorded instance's console; empty if its provider has none.
func Console(record model.Record) string {
	if r := find(record.Provider); r != nil {
		return command(r.console, valuesOf(record))
	}
	return ""
}

func valuesOf(record model.Record) map[string]string {
	values := map[string]string{}
	maps.Copy(values, record.Lookup.Scope)
	maps.Copy(values, map[string]string{
		"id": record.InstanceID, "region": record.Region, "zone": record.Zone,
		"name": record.Lookup.Name, "namespace": record.Machine.Namespace, "cluster": record.InfraID,
	})
	values["recorded"] = ""
	if !record.RecordedAt.IsZero() {
		values["recorded"] = record.RecordedAt.Add(time.Second).UTC().Format("2006-01-02T15:04:05") // a record's time is rounded down
	}
	return values
}

func command(templates []string, values map[string]string) string {
	for _, template := range templates {
		words, complete := strings.Fields(template), true
		for i, word := range words {
			if word != "&&" && word != "|" {
				filled, ok := fill(word, values)
				words[i], complete = shell.Quote(filled), complete && ok
			}
		}
		if complete {
			return strings.Join(words, " ")
		}
	}
	return ""
}

var placeholder = regexp.MustCompile(`\{\w+\}`)

// fill fails on a value that is missing, or that a program would take for an option.
func fill(template string, values map[string]string) (string, bool) {
	ok := true
	filled := placeholder.ReplaceAllStringFunc(template, func(name string) string {
		value := values[strings.Trim(name, "{}")]
		ok = ok && value != "" && value[0] != '-'
		return value
	})
	return filled, ok
}
