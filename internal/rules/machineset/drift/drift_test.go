package drift

import "testing"

func TestBetween(t *testing.T) {
	const aws, gcp = `"kind":"AWSMachineProviderConfig",`, `"kind":"GCPMachineProviderSpec",`
	for _, c := range []struct{ name, actual, template, want string }{
		{"type", aws + `"instanceType":"a"`, aws + `"instanceType":"b"`, "instanceType a → b"},
		{"nested", `"ami":{"id":"1"},"disks":[{"size":120}]`, `"ami":{"id":"2"},"disks":[{"size":200}]`, "ami.id 1 → 2, disks[0].size 120 → 200"},
		{"added", `"a":1`, `"a":1,"iam":{"id":"x"}`, "iam.id (none) → x"},
		{"removed", `"a":1,"keyName":"k"`, `"a":1`, "keyName k → (none)"},
		{"spot", `"a":1,"spotMarketOptions":{}`, `"a":1,"spotMarketOptions":null`, "spotMarketOptions {} → (none)"},
		{"longer list", `"tags":["a"]`, `"tags":["a","b"]`, `tags ["a"] → ["a","b"]`},
		{"order of tags", `"tags":[{"name":"a"},{"name":"b"}]`, `"tags":[{"name":"b"},{"name":"a"}]`, ""},
		{"zero values", `"a":1,"deviceIndex":0,"subnet":{},"metadata":{"creationTimestamp":null},"b":[],"c":""`, `"a":1,"d":false`, ""},
		{"old group", `"apiVersion":"awsproviderconfig.openshift.io/v1beta1","a":1`, `"apiVersion":"machine.openshift.io/v1beta1","a":1`, ""},
		{"defaults", aws + `"instanceType":"a","placement":{"region":"r"},"userDataSecret":{"name":"u"}`, aws + `"placement":{}`, ""},
		{"defaults in a list", gcp + `"disks":[{"sizeGb":1,"type":"pd"}]`, gcp + `"disks":[{"sizeGb":1}]`, ""},
		{"count of GPUs", gcp + `"gpus":[{"type":"t4","count":1}]`, gcp + `"gpus":[{"type":"t4"}]`, ""},
		{"another platform's default", aws + `"tags":["a"]`, aws + `"tags":[]`, `tags ["a"] → (none)`},
		{"unreadable", `"a":`, `"a":1`, ""},
	} {
		if got := Describe(Between([]byte("{"+c.actual+"}"), []byte("{"+c.template+"}"))); got != c.want {
			t.Errorf("%s: got %q, want %q", c.name, got, c.want)
		}
	}
}
