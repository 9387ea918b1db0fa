package write

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/internal/facts"
	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress"
	"github.com/kubectl-machine/kubectl-machine/internal/rules/api"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// fault is what befalls one write: an HTTP status to refuse it with, or one of these.
type fault int

const (
	noFault fault = iota
	requestLost
	replyLost
)

type object struct {
	metav1.ObjectMeta `json:"metadata"`
	Data              map[string]string `json:"data,omitempty"`
}

type request struct{ line, contentType, body string }

// server is as much of an API server as preconditions need. It is a transport, so that synctest's clock runs the waits.
type server struct {
	mu sync.Mutex
	// objects are keyed by resource/name.
	objects map[string]*object
	// faults befall the next writes, in order.
	faults []fault
	writes []request
	said   []string
}

func machine(name string, role facts.Role) *facts.Machine {
	ref := model.Ref{APIGroup: api.OpenShift.Group, Kind: "Machine", Namespace: "ns", Name: name, UID: name + "-uid"}
	m := &facts.Machine{Ref: ref, API: api.OpenShift, ResourceVersion: "1", Role: role}
	m.API.Version = "v1beta1"
	return m
}

var (
	worker           = machine("worker", facts.Worker)
	master0, master1 = machine("master-0", facts.Master), machine("master-1", facts.Master)
	workers          = kube.Count{Field: kube.ReplicasField, Object: kube.Object{
		Ref:             model.Ref{Kind: "MachineSet", Namespace: "ns", Name: "workers", UID: "workers-uid"},
		Resource:        kube.ResourceOf[metav1.PartialObjectMetadata](api.OpenShift.Group, "v1beta1", "machinesets", "MachineSet"),
		ResourceVersion: "1",
	}}
)

func newServer(faults ...fault) *server {
	s := &server{objects: map[string]*object{}, faults: faults}
	for _, key := range []string{"machines/worker", "machines/master-0", "machines/master-1", "machinesets/workers"} {
		s.add(key, nil)
	}
	return s
}

func (s *server) add(key string, annotations map[string]string) {
	name := path.Base(key)
	meta := metav1.ObjectMeta{Namespace: "ns", Name: name, UID: types.UID(name + "-uid"), ResourceVersion: "1", Annotations: annotations}
	s.objects[key] = &object{ObjectMeta: meta}
}

func (s *server) client(t *testing.T) *kube.Client {
	client, err := kube.New(&rest.Config{Host: "http://127.0.0.1", Transport: s})
	if err != nil {
		t.Fatal(err)
	}
	return client
}

// writer may replace the worker and master-0, by force too.
func (s *server) writer(t *testing.T) *Writer {
	intent := model.Intent{Targets: []model.Ref{worker.Ref, master0.Ref}, Operation: model.Replace, Force: true, Reason: "bad disk"}
	report := progress.New(func(e model.Event) { s.said = append(s.said, e.Message) }, worker.Ref)
	return confirmed(t, model.Plan{Intent: intent, Touches: []model.Ref{workers.Ref}}).Writer(s.client(t), report)
}

func fresh() Basis { return Basis{Since: time.Now()} }

// edit changes the server while a claim may be renewing.
func (s *server) edit(change func()) {
	s.mu.Lock()
	defer s.mu.Unlock()
	change()
}

func (s *server) wantWrites(t *testing.T, want ...string) {
	t.Helper()
	var got []string
	for _, w := range s.writes {
		got = append(got, w.line)
	}
	if !slices.Equal(got, want) {
		t.Errorf("the server got %q, want %q", got, want)
	}
}

func (s *server) RoundTrip(r *http.Request) (*http.Response, error) {
	if err := r.Context().Err(); err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	_, key, namespaced := strings.Cut(r.URL.Path, "/namespaces/ns/")
	switch {
	case !namespaced:
		return reply(http.StatusCreated, `{"status":{"userInfo":{"username":"alice"}}}`), nil
	case r.Method == http.MethodGet:
		return s.read(key, strings.TrimPrefix(r.URL.Query().Get("fieldSelector"), "metadata.name=")), nil
	}
	body, _ := io.ReadAll(r.Body)
	s.writes = append(s.writes, request{r.Method + " " + key, r.Header.Get("Content-Type"), string(body)})
	next := noFault
	if len(s.faults) > 0 {
		next, s.faults = s.faults[0], s.faults[1:]
	}
	switch next {
	case noFault:
		return s.write(r, key, body), nil
	case replyLost:
		_ = s.write(r, key, body).Body.Close()
		return nil, io.ErrUnexpectedEOF
	case requestLost:
		return nil, io.ErrUnexpectedEOF
	}
	return refusal(int(next), ""), nil
}

func (s *server) read(key, listedName string) *http.Response {
	switch found := s.objects[path.Join(key, listedName)]; {
	case listedName != "" && found == nil:
		return reply(http.StatusOK, `{"apiVersion":"v1","kind":"ConfigMapList"}`)
	case listedName != "":
		return reply(http.StatusOK, `{"apiVersion":"v1","kind":"ConfigMapList","items":[`+encode(found)+`]}`)
	case found != nil:
		return reply(http.StatusOK, encode(found))
	}
	return refusal(http.StatusNotFound, "")
}

func (s *server) write(r *http.Request, key string, body []byte) *http.Response {
	if r.Method == http.MethodPost {
		return s.create(key, body)
	}
	var sent struct {
		patch
		Preconditions *patchMetadata
	}
	_ = json.Unmarshal(body, &sent) // a JSON patch is only logged
	expected := sent.Metadata
	if sent.Preconditions != nil {
		expected = *sent.Preconditions
	}
	o := s.objects[key]
	differs := func(expected, actual string) bool { return expected != "" && expected != actual }
	switch {
	case o == nil:
		return refusal(http.StatusNotFound, "")
	case differs(expected.UID, string(o.UID)), differs(expected.ResourceVersion, o.ResourceVersion):
		return refusal(http.StatusConflict, "")
	case r.URL.Query().Get("dryRun") == metav1.DryRunAll:
	case r.Method == http.MethodDelete:
		delete(s.objects, key)
	default:
		version, _ := strconv.Atoi(o.ResourceVersion)
		o.ResourceVersion = strconv.Itoa(version + 1)
		o.Annotations, o.Labels = merge(o.Annotations, sent.Metadata.Annotations), merge(o.Labels, sent.Metadata.Labels)
		if sent.Data != nil {
			o.Data = sent.Data
		}
	}
	return reply(http.StatusOK, encode(o))
}

func (s *server) create(resource string, body []byte) *http.Response {
	o := &object{}
	_ = json.Unmarshal(body, o)
	if o.Name == "" {
		o.Name = o.GenerateName + strconv.Itoa(len(s.writes))
	}
	if s.objects[resource+"/"+o.Name] != nil {
		return refusal(http.StatusConflict, metav1.StatusReasonAlreadyExists)
	}
	o.Namespace, o.UID, o.ResourceVersion = "ns", types.UID(o.Name+"-uid"), "1"
	s.objects[resource+"/"+o.Name] = o
	return reply(http.StatusCreated, encode(o))
}

func merge(into map[string]string, changes map[string]*string) map[string]string {
	if into == nil {
		into = map[string]string{}
	}
	for key, value := range changes {
		delete(into, key)
		if value != nil {
			into[key] = *value
		}
	}
	return into
}

func encode(o *object) string {
	data, _ := json.Marshal(o)
	return string(data)
}

func refusal(code int, reason metav1.StatusReason) *http.Response {
	const status = `{"apiVersion":"v1","kind":"Status","status":"Failure","code":%d,"reason":%q,"message":"alice cannot do that"}`
	return reply(code, fmt.Sprintf(status, code, reason))
}

func reply(code int, body string) *http.Response {
	recorder := httptest.NewRecorder()
	recorder.Header().Set("Content-Type", "application/json")
	recorder.WriteHeader(code)
	_, _ = recorder.WriteString(body)
	return recorder.Result()
}

// inBubble runs a subtest on synctest's clock.
func inBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { synctest.Test(t, test) })
}

// wantError takes "" for no error.
func wantError(t *testing.T, err error, says string) {
	t.Helper()
	if (err == nil) != (says == "") || !strings.Contains(fmt.Sprint(err), says) {
		t.Errorf("got the error %v, want %q", err, says)
	}
}
