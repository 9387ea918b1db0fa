// Package drift compares a Machine's providerSpec with its set's template.
package drift

import (
	"cmp"
	"encoding/json"
	"fmt"
	"maps"
	"reflect"
	"regexp"
	"slices"
	"strings"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// unset stands for a field that one side lacks.
const unset = "(none)"

// mostShown bounds the text of a value.
const mostShown = 80

var (
	// envelope says nothing of the instance.
	envelope = []string{"apiVersion", "kind", "metadata"}
	// switches are on if they are there at all, even when empty.
	switches = []string{"spotMarketOptions", "spotVMOptions"}
	// unordered are the lists whose order means nothing.
	unordered = []string{"tags", "tagIDs", "securityGroups", "applicationSecurityGroups", "loadBalancers", "targetPools", "scopes"}
	// secrets are defaulted on every platform.
	secrets = []string{"userDataSecret", "credentialsSecret", "userDataSecret.name", "credentialsSecret.name", "credentialsSecret.namespace"}
)

// filledIn holds, by kind, the other fields that the webhook or the provider gives a Machine whose template leaves them out.
var filledIn = map[string][]string{
	"AWSMachineProviderConfig":     {"instanceType", "placement.region"},
	"AzureMachineProviderSpec":     {"vmSize", "vnet", "subnet", "image", "location", "resourceGroup", "networkResourceGroup"},
	"GCPMachineProviderSpec":       {"machineType", "networkInterfaces", "disks", "disks.type", "disks.image", "tags", "gpus.count"},
	"PowerVSMachineProviderConfig": {"systemType", "processorType", "processors", "memoryGiB"},
}

// bootImage matches the fields that OpenShift rewrites in a set when it updates the image that instances boot from.
var bootImage = regexp.MustCompile(`^(ami\b.*|image\b.*|disks\[0\]\.image|template)$`)

// OnlyBootImage is true if there is a difference, and it is the boot image, with or without the user data that goes along.
func OnlyBootImage(drifts []model.Drift) bool {
	isImage := func(d model.Drift) bool { return bootImage.MatchString(d.Field) }
	isOther := func(d model.Drift) bool {
		managedUserData := d.Field == "userDataSecret.name" && d.To == d.From+"-managed"
		return !isImage(d) && !managedUserData
	}
	return slices.ContainsFunc(drifts, isImage) && !slices.ContainsFunc(drifts, isOther)
}

// Between lists the fields in which actual differs from template, by name. A spec that cannot be read differs in none.
func Between(actual, template json.RawMessage) []model.Drift {
	var from, to map[string]any
	if json.Unmarshal(actual, &from) != nil || json.Unmarshal(template, &to) != nil || from == nil || to == nil {
		return nil
	}
	kind, _ := cmp.Or(to["kind"], from["kind"]).(string)
	c := &comparison{filledIn: slices.Concat(secrets, filledIn[kind])}
	for _, key := range envelope {
		delete(from, key)
		delete(to, key)
	}
	c.compare("", prune(from), prune(to))
	return c.found
}

// Describe is "instanceType m6i.xlarge → m7i.2xlarge", for the first few fields.
func Describe(drifts []model.Drift) string {
	var all []string
	for _, d := range drifts {
		all = append(all, d.Field+" "+d.From+" → "+d.To)
	}
	return text.List(all)
}

// prune drops the zero values, which encoding a spec again adds or leaves out at will. It returns nil for one.
func prune(value any) any {
	switch v := value.(type) {
	case map[string]any:
		for key, field := range v {
			v[key] = prune(field)
			if v[key] == nil && field != nil && slices.Contains(switches, key) {
				v[key] = map[string]any{}
			} else if v[key] == nil {
				delete(v, key)
			} else if list, isList := v[key].([]any); isList && slices.Contains(unordered, key) {
				slices.SortFunc(list, func(a, b any) int { return strings.Compare(encode(a), encode(b)) })
			}
		}
		if len(v) == 0 {
			return nil
		}
	case []any:
		for i := range v {
			v[i] = prune(v[i])
		}
		if len(v) == 0 {
			return nil
		}
	default:
		if v == "" || v == false || v == 0.0 {
			return nil
		}
	}
	return value
}

type comparison struct {
	filledIn []string
	found    []model.Drift
}

var listIndex = regexp.MustCompile(`\[\d+\]`)

func (c *comparison) compare(field string, from, to any) {
	defaulted := to == nil && slices.Contains(c.filledIn, listIndex.ReplaceAllString(field, ""))
	// GCP's provider writes these for an image that cannot boot by UEFI.
	unshielded := to == nil && from == "Disabled" && strings.HasPrefix(field, "shieldedInstanceConfig.")
	if defaulted || unshielded || reflect.DeepEqual(from, to) {
		return
	}
	fromFields, _ := from.(map[string]any)
	toFields, _ := to.(map[string]any)
	fromItems, _ := from.([]any)
	toItems, _ := to.([]any)
	switch {
	case len(fromFields)+len(toFields) > 0:
		keys := slices.Concat(slices.Collect(maps.Keys(fromFields)), slices.Collect(maps.Keys(toFields)))
		slices.Sort(keys)
		for _, key := range slices.Compact(keys) {
			c.compare(strings.TrimPrefix(field+"."+key, "."), fromFields[key], toFields[key])
		}
	case len(fromItems) > 0 && len(fromItems) == len(toItems):
		for i := range fromItems {
			c.compare(fmt.Sprintf("%s[%d]", field, i), fromItems[i], toItems[i])
		}
	default:
		c.found = append(c.found, model.Drift{Field: field, From: show(from), To: show(to)})
	}
}

func encode(value any) string {
	data, _ := json.Marshal(value) // it was decoded from JSON
	return string(data)
}

func show(value any) string {
	if value == nil {
		return unset
	}
	if word, isString := value.(string); isString {
		return word
	}
	shown := []rune(encode(value))
	if len(shown) > mostShown {
		return string(shown[:mostShown]) + "…"
	}
	return string(shown)
}
