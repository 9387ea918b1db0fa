package main

import (
	"encoding/base64"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
)

func TestKubectlsConnectionFlagsAreAllTaken(t *testing.T) {
	flags := newRoot(&globals{}).PersistentFlags()
	for name := range strings.FieldsSeq(`as as-group as-uid as-user-extra cache-dir certificate-authority client-certificate client-key
		cluster context disable-compression insecure-skip-tls-verify kubeconfig namespace password proxy-url request-timeout
		server tls-server-name token user username`) {
		if flags.Lookup(name) == nil {
			t.Errorf("--%s is missing", name)
		}
	}
	if flags.ShorthandLookup("s") == nil || flags.ShorthandLookup("n") == nil {
		t.Error("-s or -n is missing")
	}
}

func TestCredentialsReachTheServer(t *testing.T) {
	basic := "Basic " + base64.StdEncoding.EncodeToString([]byte("ann:secret"))
	for _, c := range []struct{ flags, header, want string }{
		{"", "Authorization", ""}, // where ConfigFlags could prompt
		{"--password secret", "Authorization", ""},
		{"--username ann --password secret", "Authorization", basic},
		{"--token abc", "Authorization", "Bearer abc"},
		{"--as bob --as-group ops", "Impersonate-Group", "ops"},
		{"--as bob --as-user-extra team=a=b", "Impersonate-Extra-Team", "a=b"},
	} {
		t.Run(c.flags, func(t *testing.T) {
			isolate(t)
			headers := make(chan http.Header, 10)
			server := httptest.NewTLSServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				headers <- r.Header
				writeJSON(w, object{})
			}))
			defer server.Close()
			run(t, "list --insecure-skip-tls-verify -s "+server.URL+" "+c.flags).failsWith(t, "has no Machine API")
			if got := (<-headers).Get(c.header); got != c.want {
				t.Errorf("%s is %q, want %q", c.header, got, c.want)
			}
		})
	}
}

func TestBadConnectionsGiveOneLine(t *testing.T) {
	for want, handler := range map[string]http.HandlerFunc{
		"no cluster is configured": nil,
		"log in again":             func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusUnauthorized) },
		"no answer in time":        func(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() },
	} {
		t.Run(want, func(t *testing.T) {
			isolate(t)
			if handler != nil {
				serve(t, handler)
			}
			run(t, "doctor --request-timeout=300ms").failsWith(t, want)
			run(t, "delete worker-a --yes --request-timeout=300ms").failsWith(t, want)
		})
	}
}
