package cloudsim

import (
	"net/http"
	"strings"
	"time"

	"github.com/google/uuid"
)

// Start implements Cloud. Beside is another cell, and Far another project, whose servers an administrator can show but does not list.
func (o *OpenStack) Start(spec Spec) VM {
	return o.start(spec, func(vm *VM, _ int) {
		vm.ID = uuid.NewString()
		vm.ProviderID = "openstack:///" + vm.ID
	})
}

// SoftDelete deletes a server as a cloud does that can restore it.
func (o *OpenStack) SoftDelete(vm VM) { o.locking(func() { o.of(vm).restorable = true }) }

// NovaTags are those that a spec asks for. Cluster API marks no server.
func NovaTags(spec Spec) []string {
	switch {
	case spec.Cluster == "" || spec.Namespace != "":
		return []string{}
	case spec.ByProvider:
		return []string{"cluster-api-provider-openstack", "openshift-machine-api-" + spec.Cluster}
	}
	return []string{"openshiftClusterID=" + spec.Cluster}
}

type (
	novaVolume struct {
		ID     string `json:"id"`
		Doomed bool   `json:"delete_on_termination"`
	}
	novaServer struct {
		ID      string       `json:"id"`
		Name    string       `json:"name,omitempty"`
		Status  string       `json:"status"`
		Created time.Time    `json:"created"`
		Locked  bool         `json:"locked"`
		Tags    []string     `json:"tags,omitempty"`
		Volumes []novaVolume `json:"os-extended-volumes:volumes_attached,omitempty"`
	}
	novaLink struct {
		Rel  string `json:"rel"`
		Href string `json:"href"`
	}
	novaPage struct {
		Servers []novaServer `json:"servers"`
		Links   []novaLink   `json:"servers_links,omitempty"`
	}
)

func (o *OpenStack) showServer(i *instance) novaServer {
	if o.isDown(i) {
		return novaServer{ID: i.ID, Status: "UNKNOWN", Created: i.Created}
	}
	shown := novaServer{ID: i.ID, Name: i.Name, Status: "ACTIVE", Created: i.Created, Locked: i.protected, Tags: NovaTags(i.Spec)}
	if i.ended {
		shown.Status = "DELETED"
	} else if i.restorable {
		shown.Status = "SOFT_DELETED"
	}
	if i.Disk != "" {
		shown.Volumes = []novaVolume{{i.Disk, true}}
	}
	return shown
}

func tellsOfCells(r *http.Request) bool {
	return r.Header.Get("X-OpenStack-Nova-API-Version") >= "2.69"
}

// listServers skips a cell that is down, except in a request without any parameter. Only changes-since shows what is deleted.
func (o *OpenStack) listServers(rw http.ResponseWriter, r *http.Request) {
	query, page := r.URL.Query(), novaPage{Servers: []novaServer{}}
	listed := o.where(func(i *instance) bool {
		return i.Place != Far && !o.isDown(i) && strings.Contains(i.Name, query.Get("name")) && (query.Has("changes-since") || !i.ended && !i.restorable)
	})
	listed, next := pageOf(listed, query.Get("marker"))
	if len(query) == 0 && tellsOfCells(r) {
		listed = append(o.where(func(i *instance) bool { return o.isDown(i) && !i.ended }), listed...)
	}
	for _, i := range listed {
		page.Servers = append(page.Servers, o.showServer(i))
	}
	if query.Set("marker", next); next != "" {
		page.Links = []novaLink{{"next", "http://" + r.Host + r.URL.Path + "?" + query.Encode()}}
	}
	reply(rw, http.StatusOK, page)
}

func (o *OpenStack) oneServer(rw http.ResponseWriter, r *http.Request) {
	switch named := o.where(func(i *instance) bool { return i.ID == r.PathValue("id") && !i.ended }); {
	case len(named) == 0:
		replyText(rw, http.StatusNotFound, "{}")
	case o.isDown(named[0]) && (r.Method != http.MethodGet || !tellsOfCells(r)):
		replyText(rw, http.StatusInternalServerError, "{}")
	case r.Method == http.MethodGet:
		reply(rw, http.StatusOK, map[string]novaServer{"server": o.showServer(named[0])})
	case o.trouble.ReadOnly:
		replyText(rw, http.StatusForbidden, "{}")
	case o.trouble.Forgetful:
		replyText(rw, http.StatusNotFound, "{}")
	default:
		named[0].ended = !named[0].restorable
		rw.WriteHeader(http.StatusNoContent)
	}
}
