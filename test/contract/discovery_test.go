package contract

import (
	"cmp"
	"encoding/json"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"k8s.io/utils/ptr"
)

// discovery is Google's own description of the Compute API, which the stand-in is held to.
type discovery struct {
	Parameters map[string]jsonSchema
	Schemas    map[string]jsonSchema
	Resources  map[string]struct {
		Methods map[string]struct {
			HTTPMethod, Path string
			Parameters       map[string]jsonSchema
			Response         jsonSchema
		}
	}
}

type jsonSchema struct {
	Ref                         string `json:"$ref"`
	Type, Pattern, Location     string
	Enum                        []string
	Properties                  map[string]jsonSchema
	Items, AdditionalProperties *jsonSchema
}

// heldToDiscovery puts a gate before Compute Engine's stand-in.
func heldToDiscovery(gce http.Handler) http.Handler {
	folder := must(exec.Command("go", "list", "-m", "-f", "{{.Dir}}", "google.golang.org/api").Output())
	var d discovery
	check(json.Unmarshal(must(os.ReadFile(filepath.Join(strings.TrimSpace(string(folder)), "compute", "v1", "compute-api.json"))), &d))
	mux := http.NewServeMux()
	mux.Handle("/token", gce)
	for _, method := range []string{"aggregatedList", "delete", "testIamPermissions"} {
		d.handle(mux, "instances", method, gce.ServeHTTP)
	}
	d.handle(mux, "zoneOperations", "wait", gce.ServeHTTP)
	return mux
}

// handle serves a method where the document says, and ends the run on a request or an answer that it does not allow.
func (d discovery) handle(mux *http.ServeMux, resource, name string, handler http.HandlerFunc) {
	method := d.Resources[resource].Methods[name]
	mux.HandleFunc(method.HTTPMethod+" /compute/v1/"+method.Path, func(rw http.ResponseWriter, r *http.Request) {
		for key := range r.URL.Query() {
			if method.Parameters[key].Location != "query" && d.Parameters[key].Location != "query" {
				log.Fatalf("%s has no parameter %s", name, key)
			}
		}
		for key, parameter := range method.Parameters {
			if parameter.Location == "path" && !regexp.MustCompile("^(?:"+cmp.Or(parameter.Pattern, ".+")+")$").MatchString(r.PathValue(key)) {
				log.Fatalf("%s takes no %s of %q", name, key, r.PathValue(key))
			}
		}
		if r.Header.Get("Authorization") != "Bearer token" {
			log.Fatalf("%s came without the token", name)
		}
		reply := httptest.NewRecorder()
		handler(reply, r)
		var value any
		_ = json.Unmarshal(reply.Body.Bytes(), &value) // nil fits no schema
		if reply.Code == http.StatusOK {
			d.check(name, value, method.Response)
		}
		rw.WriteHeader(reply.Code)
		_, _ = reply.Body.WriteTo(rw)
	})
}

func (d discovery) check(where string, value any, schema jsonSchema) {
	if schema.Ref != "" {
		schema = d.Schemas[schema.Ref]
	}
	kind := "null"
	switch value := value.(type) {
	case map[string]any:
		kind = "object"
		for key, field := range value {
			d.check(where+"."+key, field, ptr.Deref(schema.AdditionalProperties, schema.Properties[key]))
		}
	case []any:
		kind = "array"
		for _, item := range value {
			d.check(where, item, ptr.Deref(schema.Items, jsonSchema{}))
		}
	case string:
		if schema.Enum == nil || slices.Contains(schema.Enum, value) {
			kind = "string"
		}
	case bool:
		kind = "boolean"
	}
	if kind != schema.Type {
		log.Fatalf("%s is %v, where the document has %q", where, value, schema.Type)
	}
}
