package kube

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
)

func TestListReadsEveryPageOnce(t *testing.T) {
	const first, cached, second = "limit=500", "limit=500&resourceVersion=0", "continue=more&limit=500"
	custom := ResourceOf[metav1.PartialObjectMetadata]("example.com", "v1", "things", "Thing")
	for name, c := range map[string]struct {
		query Query
		// expires is the request, counted from 1, whose token has expired.
		expires int
		asks    []string
	}{
		"built in":         {Query{Resource: Nodes}, 0, []string{first, second}},
		"custom":           {Query{Resource: custom}, 0, []string{first, second}},
		"cached":           {Query{Resource: Nodes, Cached: true}, 0, []string{cached, second}},
		"an expired token": {Query{Resource: Nodes}, 2, []string{first, second, first, second}},
	} {
		t.Run(name, func(t *testing.T) {
			const page = `{"apiVersion":"v1","kind":"NodeList","metadata":{"resourceVersion":"7","continue":%q},"items":[{"metadata":{"name":%q}}]}`
			var asks []string
			server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				asks = append(asks, r.URL.RawQuery)
				w.Header().Set("Content-Type", "application/json")
				switch {
				case len(asks) == c.expires:
					w.WriteHeader(http.StatusGone)
					_, _ = fmt.Fprint(w, `{"apiVersion":"v1","kind":"Status","status":"Failure","code":410,"reason":"Expired"}`)
				case r.URL.Query().Has("continue"):
					_, _ = fmt.Fprintf(w, page, "", "b")
				default:
					_, _ = fmt.Fprintf(w, page, "more", "a")
				}
			}))
			defer server.Close()
			client, err := New(&rest.Config{Host: server.URL})
			if err != nil {
				t.Fatal(err)
			}
			list, err := client.List(t.Context(), c.query)
			named := func(o metav1.Object, name string) bool { return o.GetName() == name }
			if err != nil || list.ResourceVersion != "7" || !slices.EqualFunc(list.Items, []string{"a", "b"}, named) {
				t.Errorf("got %v, %v", list, err)
			}
			if !slices.Equal(asks, c.asks) {
				t.Errorf("asked %q", asks)
			}
		})
	}
}
