package ops

import (
	"fmt"
	"strings"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

const (
	machineManifest = `
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: %[1]s
  uid: %[1]s
  namespace: openshift-machine-api
  labels: {tier: %[2]s}
  ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: %[2]s, uid: %[2]s, controller: true}]
spec: {providerSpec: {value: {}}}
status: {phase: %[3]s, nodeRef: {kind: Node, name: %[4]s}}
---`
	setManifest = `
apiVersion: machine.openshift.io/v1beta1
kind: MachineSet
metadata: {name: %[1]s, uid: %[1]s, namespace: openshift-machine-api}
spec: {replicas: %[2]d, selector: {matchLabels: {tier: %[1]s}}, template: {spec: {providerSpec: {value: {}}}}}
---`
	nodeManifest = `
{apiVersion: v1, kind: Node, metadata: {name: %s, labels: {topology.kubernetes.io/zone: %s}}}
---`
)

// The fleet has two sets, with three Machines in two zones, and a Node without a Machine.
var (
	fleetMachines = fmt.Sprintf(machineManifest, "front-a", "front", "Running", "alpha.example") +
		fmt.Sprintf(machineManifest, "front-b", "front", "Failed", "bravo.example") +
		fmt.Sprintf(machineManifest, "storage-a", "storage", "Running", "charlie.example")
	fleetSets  = fmt.Sprintf(setManifest, "front", 2) + fmt.Sprintf(setManifest, "storage", 1)
	fleetNodes = fmt.Sprintf(nodeManifest, "alpha.example", "east") + fmt.Sprintf(nodeManifest, "bravo.example", "west") +
		fmt.Sprintf(nodeManifest, "charlie.example", "east") + fmt.Sprintf(nodeManifest, "stray", "north")
	fleet = fleetMachines + fleetSets + fleetNodes
)

// list returns the names that a selection picks, and all that is said meanwhile.
func list(t *testing.T, manifests string, selection Selection) (names, said string, err error) {
	t.Helper()
	client, err := cluster.Load([]string{"-"}, strings.NewReader(manifests), cluster.Config{})
	if err != nil {
		t.Fatal(err)
	}
	operator := &Operator{Cluster: client, Emit: func(e model.Event) { said += e.Message }}
	rows, err := operator.List(t.Context(), ListOptions{Selection: selection})
	for _, row := range rows {
		names += row.Machine.Name + " "
	}
	return strings.TrimSpace(names), said, err
}

func byName(names ...string) Selection { return Selection{Names: names} }

func TestSelectionPicks(t *testing.T) {
	for name, c := range map[string]struct {
		selection Selection
		want      string
	}{
		"everything":          {Selection{}, "front-a front-b storage-a"},
		"a name given twice":  {byName("front-a", "machine/front-a"), "front-a"},
		"a qualified name":    {byName("Machine.v1beta1.machine.openshift.io/front-b"), "front-b"},
		"a name that is gone": {Selection{Names: []string{"gone", "front-a"}, IgnoreNotFound: true}, "front-a"},
		"a set that is gone":  {Selection{MachineSet: "gone", IgnoreNotFound: true}, ""},
		"a label":             {Selection{Selector: "tier!=front"}, "storage-a"},
		"a phase in any case": {Selection{Phase: "failed"}, "front-b"},
		"a Node":              {Selection{Node: "charlie.example"}, "storage-a"},
		"a set":               {Selection{MachineSet: "front"}, "front-a front-b"},
		"the Node's zone":     {Selection{Zone: "east"}, "front-a storage-a"},
		"all filters at once": {Selection{MachineSet: "front", Zone: "east", Phase: "Running"}, "front-a"},
		"none is outdated":    {Selection{Outdated: true}, ""},
	} {
		if got, _, err := list(t, fleet, c.selection); got != c.want || err != nil {
			t.Errorf("%s: got %q, %v; want %q", name, got, err, c.want)
		}
	}
}

func TestSelectionFails(t *testing.T) {
	for name, c := range map[string]struct {
		manifests string
		selection Selection
		want      string
	}{
		"names and a filter":   {fleet, Selection{Names: []string{"front-a"}, Zone: "east"}, "names or a selection (--zone east), not both"},
		"a bad selector":       {fleet, Selection{Selector: "a in"}, `invalid selector "a in"`},
		"an unknown phase":     {fleet, Selection{Phase: "Up"}, `unknown phase "Up"`},
		"a misspelt set":       {fleet, Selection{MachineSet: "storge"}, "did you mean storage?"},
		"a misspelt name":      {fleet, byName("storge-a"), "did you mean storage-a?"},
		"one name of two":      {fleet, byName("front-a", "gone"), `no Machine "gone" in namespace openshift-machine-api`},
		"another API's":        {fleet, byName("machine.cluster.x-k8s.io/front-a"), `no Machine "front-a"`},
		"a Node's name":        {fleet, byName("bravo.example"), "that is a Node; did you mean its Machine, front-b?"},
		"a Node's host name":   {fleet, byName("bravo"), "that is a Node; did you mean its Machine, front-b?"},
		"an empty name":        {fleet, byName(""), `no Machine ""`},
		"a Node by its kind":   {fleet, byName("node/bravo"), "give --node bravo"},
		"a namespace and name": {fleet, byName("shop/front-a"), "give the namespace with -n"},
		"kubectl's habit":      {fleet, byName("machine", "front-a"), "leave out the word machine"},
		"zones, Nodes unread":  {fleetMachines + fleetSets, Selection{Zone: "east"}, "cannot tell which Machines are in zone east"},
		"drift, sets unread":   {fleetMachines + fleetNodes, Selection{Outdated: true}, "cannot tell which Machines are outdated"},
		"a set, sets unread":   {fleetMachines + fleetNodes, Selection{MachineSet: "x"}, "cannot tell which Machines belong to x"},
	} {
		if _, _, err := list(t, c.manifests, c.selection); !says(messageOf(err), c.want) {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestSelectionOfNothingGivesAHint(t *testing.T) {
	for name, c := range map[string]struct {
		manifests string
		selection Selection
		ending    string
	}{
		"a Machine as a Node":  {fleet, Selection{Node: "front-a"}, "front-a is a Machine, not a Node; give its name without --node."},
		"a stray Node":         {fleet, Selection{Node: "stray"}, "That Node exists, but none of these Machines has it."},
		"a misspelt Node":      {fleet, Selection{Node: "alpa.example"}, `There is no Node "alpa.example"; did you mean alpha.example?`},
		"no such Node":         {fleet, Selection{Node: "zulu"}, `There is no Node "zulu".`},
		"the Nodes are unread": {fleetMachines + fleetSets, Selection{Node: "zulu"}, "The Nodes could not be read."},
		"an empty zone":        {fleet, Selection{Zone: "north"}, "matches --zone north. Their zones are east, west."},
		"the Node is right":    {fleet, Selection{Node: "alpha.example", Phase: "Failed"}, "matches --phase Failed --node alpha.example."},
		"the zone is right":    {fleet, Selection{Zone: "west", MachineSet: "storage"}, "matches --machineset storage --zone west."},
	} {
		if got, said, err := list(t, c.manifests, c.selection); got != "" || err != nil || !strings.HasSuffix(said, c.ending) {
			t.Errorf("%s: got %q, %v, and %q; want nothing, and %q", name, got, err, said, c.ending)
		}
	}
}
