package cloudsim

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// GCEProject is the cluster's.
const GCEProject = "shop-prod"

// GCEZones are by Place.
var GCEZones = []string{"us-east1-b", "us-east1-c", "europe-west1-b"}

// GCE is Compute Engine. It matches a name by its start, since the real filters are not exact either.
type GCE struct{ account }

// NewGCE has no instances.
func NewGCE() *GCE {
	g := &GCE{account{mux: http.NewServeMux()}}
	g.mux.HandleFunc("POST /token", func(rw http.ResponseWriter, _ *http.Request) {
		replyText(rw, http.StatusOK, `{"access_token":"token","token_type":"Bearer","expires_in":3600}`)
	})
	g.handle("GET", "aggregated/instances", g.list)
	g.handle("DELETE", "zones/{zone}/instances/{instance}", g.delete)
	g.handle("POST", "zones/{zone}/instances/{instance}/testIamPermissions", func(rw http.ResponseWriter, r *http.Request) {
		if g.trouble.ReadOnly {
			replyText(rw, http.StatusOK, "{}")
			return
		}
		replyText(rw, http.StatusOK, "%s", BodyOf(r))
	})
	g.handle("POST", "zones/{zone}/operations/{operation}/wait", func(rw http.ResponseWriter, _ *http.Request) {
		replyText(rw, http.StatusOK, `{"name":"operation","status":"DONE"}`)
	})
	return g
}

func (g *GCE) handle(method, path string, handler http.HandlerFunc) {
	g.mux.HandleFunc(method+" /compute/v1/projects/{project}/"+path, func(rw http.ResponseWriter, r *http.Request) {
		switch {
		case g.trouble.Policy:
			GCEError(rw, http.StatusForbidden, "accessNotConfigured", "Compute Engine API is disabled")
		case g.trouble.Abroad || r.PathValue("project") != GCEProject:
			GCEError(rw, http.StatusForbidden, "forbidden", "Required permission")
		default:
			handler(rw, r)
		}
	})
}

// Login also sets a project that the plugin must not use while the cluster names one.
func (*GCE) Login(url, folder string) []string {
	const user = `{"type":"authorized_user","client_id":"i","client_secret":"s","refresh_token":"r","token_uri":"%s/token"}`
	login := filepath.Join(folder, "google.json")
	check(os.WriteFile(login, fmt.Appendf(nil, user, url), 0o600))
	return []string{"GOOGLE_APPLICATION_CREDENTIALS=" + login, "CLOUDSDK_API_ENDPOINT_OVERRIDES_COMPUTE=" + url + "/compute/v1/", "CLOUDSDK_CORE_PROJECT=never-this-one"}
}

// Start implements Cloud.
func (g *GCE) Start(spec Spec) VM {
	return g.start(spec, func(vm *VM, _ int) {
		vm.ID, vm.ProviderID = spec.Name, "gce://"+GCEProject+"/"+GCEZones[spec.Place]+"/"+spec.Name
	})
}

type (
	gceDisk struct {
		Source     string `json:"source"`
		AutoDelete bool   `json:"autoDelete"`
	}
	gceNIC struct {
		Network string `json:"network"`
		Address string `json:"networkIP"`
	}
	gceInstance struct {
		ID        string            `json:"id"`
		Name      string            `json:"name"`
		Zone      string            `json:"zone"`
		Created   time.Time         `json:"creationTimestamp"`
		Labels    map[string]string `json:"labels"`
		Protected bool              `json:"deletionProtection"`
		NICs      []gceNIC          `json:"networkInterfaces"`
		Disks     []gceDisk         `json:"disks,omitempty"`
	}
	gceWarning struct {
		Code string `json:"code"`
	}
	gceScope struct {
		Instances []gceInstance `json:"instances,omitempty"`
		Warning   *gceWarning   `json:"warning,omitempty"`
	}
	gcePage struct {
		Items        map[string]gceScope `json:"items"`
		Next         string              `json:"nextPageToken,omitempty"`
		Unreachables []string            `json:"unreachables,omitempty"`
		Warning      *gceWarning         `json:"warning,omitempty"`
	}
)

// GCEError answers as Google's APIs do.
func GCEError(rw http.ResponseWriter, code int, reason, message string) {
	replyText(rw, code, `{"error":{"code":%d,"message":%q,"errors":[{"reason":%q,"message":%[2]q}]}}`, code, message, reason)
}

func (g *GCE) list(rw http.ResponseWriter, r *http.Request) {
	name, byName := strings.CutPrefix(r.FormValue("filter"), "name = ")
	matches := g.where(func(i *instance) bool {
		return !i.ended && !g.isDown(i) && (!byName || strings.HasPrefix(i.Name, strings.Trim(name, `"`)))
	})
	page := gcePage{Items: map[string]gceScope{"zones/us-east1-d": {Warning: &gceWarning{"NO_RESULTS_ON_PAGE"}}}}
	matches, page.Next = pageOf(matches, r.FormValue("pageToken"))
	for _, i := range matches {
		zone := "zones/" + GCEZones[i.Place]
		page.Items[zone] = gceScope{Instances: append(page.Items[zone].Instances, showOnGCE(i))}
	}
	switch down := "zones/" + GCEZones[Beside]; g.trouble.Outage {
	case Unreachable:
		page.Unreachables = []string{down}
	case ScopeWarning:
		page.Items[down] = gceScope{Warning: &gceWarning{"UNREACHABLE"}}
	case PageWarning:
		page.Warning = &gceWarning{"PARTIAL_SUCCESS"}
	}
	reply(rw, http.StatusOK, page)
}

func showOnGCE(i *instance) gceInstance {
	shown := gceInstance{
		ID: i.handle, Name: i.Name, Zone: "projects/" + GCEProject + "/zones/" + GCEZones[i.Place], Created: i.Created,
		Labels: map[string]string{}, Protected: i.protected, NICs: []gceNIC{{cmp.Or(i.Network, "default"), i.Address}},
	}
	switch {
	case i.Cluster == "":
	case i.Namespace == "":
		shown.Labels["kubernetes-io-cluster-"+i.Cluster] = "owned"
	default:
		shown.Labels["capg-cluster-"+i.Cluster], shown.Labels["capg-role"] = "owned", roleOf(i.Spec)
	}
	if i.Disk != "" {
		shown.Disks = []gceDisk{{shown.Zone + "/disks/" + i.Disk, true}}
	}
	return shown
}

func (g *GCE) delete(rw http.ResponseWriter, r *http.Request) {
	named := g.find(func(i *instance) bool {
		return i.handle == r.PathValue("instance") && GCEZones[i.Place] == r.PathValue("zone")
	})
	switch {
	case g.trouble.ReadOnly:
		GCEError(rw, http.StatusForbidden, "forbidden", "Required permission")
	case named == nil || named.ended || g.trouble.Forgetful:
		GCEError(rw, http.StatusNotFound, "notFound", "no such instance")
	case named.protected:
		GCEError(rw, http.StatusBadRequest, "invalid", "Resource cannot be deleted if it's protected against deletion.")
	default:
		named.ended = true
		replyText(rw, http.StatusOK, `{"name":"operation","status":"RUNNING"}`)
	}
}
