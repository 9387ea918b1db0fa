package contract

import (
	"encoding/json"
	"fmt"
	"net/http"
	"path"
	"slices"
	"strings"
	"sync"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"sigs.k8s.io/yaml"
)

// apiServer lists what it was given, and deletes Nodes. What depends on a real server is tested in the sandbox.
type apiServer struct {
	mu      sync.Mutex
	objects []*unstructured.Unstructured
	// kinds holds every kind that it has had, by group and version.
	kinds map[string][]string
	// denied is a resource that the user has no right to.
	denied string
}

var builtIns = map[string]string{
	"nodes": "Node", "pods": "Pod", "configmaps": "ConfigMap", "persistentvolumes": "PersistentVolume", "events": "Event", "namespaces": "Namespace",
	"poddisruptionbudgets": "PodDisruptionBudget", "replicasets": "ReplicaSet", "statefulsets": "StatefulSet", "deployments": "Deployment", "leases": "Lease",
	"validatingwebhookconfigurations": "ValidatingWebhookConfiguration", "mutatingwebhookconfigurations": "MutatingWebhookConfiguration",
	"certificatesigningrequests": "CertificateSigningRequest",
}

func plural(kind string) string { return strings.ToLower(kind) + "s" }

// put takes YAML, and replaces an object of the same kind and name.
func (s *apiServer) put(format string, args ...any) {
	object := &unstructured.Unstructured{}
	check(yaml.Unmarshal(fmt.Appendf(nil, format, args...), object))
	object.SetResourceVersion("1")
	s.remove(object.GetKind(), path.Join(object.GetNamespace(), object.GetName()))
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = append(s.objects, object)
	if version := object.GetAPIVersion(); !slices.Contains(s.kinds[version], object.GetKind()) {
		s.kinds[version] = append(s.kinds[version], object.GetKind())
	}
}

func isObject(kind, name string) func(*unstructured.Unstructured) bool {
	return func(o *unstructured.Unstructured) bool {
		return o.GetKind() == kind && path.Join(o.GetNamespace(), o.GetName()) == name
	}
}

func (s *apiServer) remove(kind, name string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.objects = slices.DeleteFunc(s.objects, isObject(kind, name))
}

func (s *apiServer) has(kind, name string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return slices.ContainsFunc(s.objects, isObject(kind, name))
}

func (s *apiServer) deny(resource string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.denied = resource
}

func (s *apiServer) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	rw.Header().Set("Content-Type", "application/json")
	if r.Method == http.MethodDelete {
		s.remove("Node", path.Base(r.URL.Path))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	words := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	switch resource := words[len(words)-1]; {
	case resource == "selfsubjectaccessreviews":
		fmt.Fprintf(rw, `{"status":{"allowed":%t}}`, s.denied != "nodes/delete")
	case resource == "selfsubjectreviews":
		fmt.Fprint(rw, `{"status":{"userInfo":{"username":"on-call"}}}`)
	case r.Method != http.MethodGet:
		fmt.Fprint(rw, "{}")
	case resource == s.denied:
		rw.WriteHeader(http.StatusForbidden)
		fmt.Fprint(rw, `{"kind":"Status","apiVersion":"v1","status":"Failure","reason":"Forbidden","code":403}`)
	case len(words) == 1:
		check(json.NewEncoder(rw).Encode(s.groups()))
	case words[0] == "api":
		check(json.NewEncoder(rw).Encode(s.list(r, "v1", words[2:])))
	case len(words) == 3:
		check(json.NewEncoder(rw).Encode(s.resources(path.Join(words[1:]...))))
	default:
		check(json.NewEncoder(rw).Encode(s.list(r, path.Join(words[1:3]...), words[3:])))
	}
}

func (s *apiServer) groups() (list metav1.APIGroupList) {
	for groupVersion := range s.kinds {
		if group, name, found := strings.Cut(groupVersion, "/"); found {
			version := metav1.GroupVersionForDiscovery{GroupVersion: groupVersion, Version: name}
			list.Groups = append(list.Groups, metav1.APIGroup{Name: group, PreferredVersion: version, Versions: []metav1.GroupVersionForDiscovery{version}})
		}
	}
	return list
}

func (s *apiServer) resources(groupVersion string) (list metav1.APIResourceList) {
	for _, kind := range s.kinds[groupVersion] {
		list.APIResources = append(list.APIResources, metav1.APIResource{Name: plural(kind), Kind: kind, Namespaced: true})
	}
	return list
}

// list takes the words of a path after the version.
func (s *apiServer) list(r *http.Request, groupVersion string, words []string) *unstructured.UnstructuredList {
	resource, namespace := words[len(words)-1], ""
	if len(words) == 3 {
		namespace = words[1]
	}
	list := &unstructured.UnstructuredList{}
	list.SetAPIVersion(groupVersion)
	list.SetKind(builtIns[resource] + "List")
	byLabel, byField := must(labels.Parse(r.FormValue("labelSelector"))), must(fields.ParseSelector(r.FormValue("fieldSelector")))
	for _, o := range s.objects {
		node, _, _ := unstructured.NestedString(o.Object, "spec", "nodeName")
		selected := byLabel.Matches(labels.Set(o.GetLabels())) && byField.Matches(fields.Set{"metadata.name": o.GetName(), "spec.nodeName": node})
		if selected && o.GetAPIVersion() == groupVersion && plural(o.GetKind()) == resource && (namespace == "" || namespace == o.GetNamespace()) {
			list.Items = append(list.Items, *o)
		}
	}
	return list
}
