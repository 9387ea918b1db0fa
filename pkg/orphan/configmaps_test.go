package orphan

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// refusingServer holds no ConfigMap, and refuses the first few requests to create one.
func refusingServer(code int, reason metav1.StatusReason, refusals int32, creates *atomic.Int32) *httptest.Server {
	return httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Type", "application/json")
		reply := `{"apiVersion":"v1","kind":"ConfigMap"}`
		switch {
		case request.Method == http.MethodGet:
			reply = `{"apiVersion":"v1","kind":"ConfigMapList","items":[]}`
		case creates.Add(1) <= refusals:
			w.WriteHeader(code)
			reply = fmt.Sprintf(`{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q}`, code, reason)
		}
		_, _ = w.Write([]byte(reply))
	}))
}

func TestSavePausesAndTriesAgain(t *testing.T) {
	for _, c := range []struct {
		reason            metav1.StatusReason
		code              int
		refusals, creates int32
		pauses            time.Duration
		warning           string
	}{
		{metav1.StatusReasonConflict, http.StatusConflict, 1, 2, 10 * time.Millisecond, ""},
		{metav1.StatusReasonServiceUnavailable, http.StatusServiceUnavailable, 3, 4, 310 * time.Millisecond, ""},
		{metav1.StatusReasonAlreadyExists, http.StatusConflict, 9, 4, 310 * time.Millisecond, "leaving ConfigMap fleet/orphan-uid alone"},
		{metav1.StatusReasonForbidden, http.StatusForbidden, 9, 1, 0, "on this computer only"},
	} {
		t.Run(string(c.reason), func(t *testing.T) {
			t.Parallel()
			var creates atomic.Int32
			server := refusingServer(c.code, c.reason, c.refusals, &creates)
			defer server.Close()
			store, began := must(NewStore(t.TempDir(), &rest.Config{Host: server.URL})), time.Now()
			warning, err := store.Save(t.Context(), model.Record{Machine: model.Ref{Namespace: "fleet", UID: "uid"}})
			if err != nil || (warning == nil) != (c.warning == "") || !strings.Contains(fmt.Sprint(warning), c.warning) {
				t.Errorf("got %v, %v", warning, err)
			}
			if took := time.Since(began); creates.Load() != c.creates || took < c.pauses {
				t.Errorf("sent %d requests in %s", creates.Load(), took)
			}
		})
	}
}
