package main

import (
	"strings"
	"testing"
)

func TestSelections(t *testing.T) {
	newFakeCluster(t)
	for flags, names := range map[string]string{
		"":                                  "a b c",
		"worker-c machine/worker-a":         "a c",
		"-l pool=workers":                   "a b",
		"-l no=such":                        "",
		"--machineset workers":              "a b",
		"--zone us-east-2a":                 "a c",
		"--zone us-east-2a -l pool=workers": "a",
		"--phase failed":                    "c",
		"--older-than 30d":                  "",
		"--node node-b":                     "b",
		"--sort-by zone":                    "a c b",
		"--sort-by .status.phase":           "c a b",
	} {
		want := ""
		for name := range strings.FieldsSeq(names) {
			want += "machine.machine.openshift.io/worker-" + name + "\n"
		}
		t.Run(flags, func(t *testing.T) {
			run(t, "list -o name "+flags).is(t, 0, want)
			run(t, "list -o name -f "+fleetFile+" "+flags).is(t, 0, want)
		})
	}
}

func TestListTables(t *testing.T) {
	newFakeCluster(t)
	for _, c := range []struct {
		line     string
		terminal bool
		want     string
	}{
		{"ls", false, `
NAME       SET       ZONE         TYPE         PHASE     STATUS                     AGE
worker-a   workers   us-east-2a   m6i.xlarge   Running   Ready                      -
worker-b   workers   us-east-2b   m6i.xlarge   Running   Ready,SchedulingDisabled   -
worker-c   -         us-east-2a   m6i.xlarge   Failed    Ready                      -
`},
		{"list", true, `
NAME       SET       ZONE         TYPE         PHASE     STATUS           AGE
worker-a   workers   us-east-2a   m6i.xlarge   Running   Ready            -
worker-b   workers   us-east-2b   m6i.xlarge   Running   Ready,Cordoned   -
worker-c   -         us-east-2a   m6i.xlarge   Failed    Ready            -
`},
		{"list -A worker-b", true, `
NAMESPACE               NAME       TYPE         PHASE     STATUS           AGE
openshift-machine-api   worker-b   m6i.xlarge   Running   Ready,Cordoned   -
`},
		{"list -o wide worker-a", true, `
NAME       SET       ZONE         TYPE         PHASE     STATUS   AGE   NODE
worker-a   workers   us-east-2a   m6i.xlarge   Running   Ready    -     node-a
  instance: i-0a
`},
		{"list --no-headers worker-a", false, `
worker-a   workers   us-east-2a   m6i.xlarge   Running   Ready   -
`},
	} {
		t.Run(c.line, func(t *testing.T) {
			if c.terminal {
				runAtTerminal(t, "", c.line).is(t, 0, c.want[1:])
			} else {
				run(t, c.line).is(t, 0, c.want[1:])
			}
		})
	}
}
