package testimony

import (
	"strings"
	"testing"
)

func TestAdviceFollowsFromTheWords(t *testing.T) {
	for words, want := range map[string]string{
		"VcpuLimitExceeded: you have asked for more":    "quota",
		"RequestLimitExceeded: slow down":               "Wait",
		"AuthFailure, status code: 401":                 "credentials",
		`secrets "cloud" is forbidden: no right to get`: "credentials",
		"image ami-1 does not exist":                    "Restore",
		"spec.diskGiB: Forbidden: cannot be modified":   "",
		"vm-403: datastore is full":                     "",
	} {
		if got := Advice(words); !strings.Contains(got, want) || want == "" && got != "" {
			t.Errorf("%q: got %q, want %q", words, got, want)
		}
	}
}
