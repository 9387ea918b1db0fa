package cloudsim

import (
	"cmp"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// OpenStack's kinds of Part.
const (
	Ports   = "ports"
	Trunks  = "trunks"
	Volumes = "volumes"
)

// OpenStack is Keystone, Neutron, Cinder and Nova.
type OpenStack struct {
	account
	// exists tells whether a port's server does.
	exists func(VM) bool
}

// NewOpenStack has no servers.
func NewOpenStack() *OpenStack {
	o := AroundNova(nil, nil)
	o.exists = func(vm VM) bool { return !o.of(vm).ended }
	o.mux.HandleFunc("GET /v2.1/{$}", func(rw http.ResponseWriter, _ *http.Request) {
		replyText(rw, http.StatusOK, `{"version":{"id":"v2.1","status":"CURRENT","version":"2.96","min_version":"2.1"}}`)
	})
	o.mux.HandleFunc("GET /v2.1/servers/detail", o.listServers)
	o.mux.HandleFunc("/v2.1/servers/{id}", o.oneServer)
	return o
}

// AroundNova puts the other services around a real Nova.
func AroundNova(nova http.Handler, exists func(VM) bool) *OpenStack {
	o := &OpenStack{account{mux: http.NewServeMux()}, exists}
	if nova != nil {
		o.mux.Handle("/v2.1/", nova)
	}
	o.mux.HandleFunc("POST /v3/auth/tokens", issueToken)
	for service, version := range map[string]string{"neutron": "v2.0", "cinder": "v3.0"} {
		o.mux.HandleFunc("GET /"+service+"/{$}", func(rw http.ResponseWriter, _ *http.Request) {
			replyText(rw, http.StatusOK, `{"versions":[{"id":%q,"status":"CURRENT"}]}`, version)
		})
	}
	o.mux.HandleFunc("GET /neutron/v2.0/{kind}", o.listParts)
	o.mux.HandleFunc("GET /cinder/v3/{kind}/detail", o.listParts)
	o.mux.HandleFunc("/neutron/v2.0/{kind}/{id}", o.onePart)
	o.mux.HandleFunc("/cinder/v3/{kind}/{id}", o.onePart)
	return o
}

// Login writes the entry shiftstack.
func (*OpenStack) Login(url, folder string) []string {
	const entry = `clouds: {shiftstack: {auth: {auth_url: "%s/v3", username: me, password: secret, project_name: shop, user_domain_name: Users, project_domain_name: Projects}}}`
	path := filepath.Join(folder, "clouds.yaml")
	check(os.WriteFile(path, fmt.Appendf(nil, entry, url), 0o600))
	return []string{"OS_CLIENT_CONFIG_FILE=" + path}
}

func issueToken(rw http.ResponseWriter, r *http.Request) {
	if body := BodyOf(r); !strings.Contains(body, `"secret"`) || !strings.Contains(body, "Users") || !strings.Contains(body, "Projects") {
		replyText(rw, http.StatusUnauthorized, "{}")
		return
	}
	var catalog []string
	for kind, path := range map[string]string{"compute": "/v2.1", "network": "/neutron", "volumev3": "/cinder/v3"} {
		catalog = append(catalog, fmt.Sprintf(`{"type":%q,"endpoints":[{"interface":"public","url":"http://%s%s"}]}`, kind, r.Host, path))
	}
	rw.Header().Set("X-Subject-Token", "token")
	replyText(rw, http.StatusCreated, `{"token":{"catalog":[%s]}}`, strings.Join(catalog, ","))
}

// stackPart has its name for an ID, which is unique within its kind.
type stackPart struct {
	ID          string   `json:"id"`
	Name        string   `json:"name"`
	Description string   `json:"description"`
	Tags        []string `json:"tags"`
	Server      string   `json:"device_id"`
	Port        string   `json:"port_id"`
	Status      string   `json:"status"`
}

// showPart unbinds the port of a server that is gone.
func (o *OpenStack) showPart(part *Part) stackPart {
	shown := stackPart{ID: part.Name, Name: part.Name, Description: part.Description, Tags: part.Tags, Port: part.On, Status: "available"}
	if part.VM.ID != "" && o.exists(part.VM) {
		shown.Server = part.VM.ID
	}
	return shown
}

func (o *OpenStack) listParts(rw http.ResponseWriter, r *http.Request) {
	listed := []stackPart{}
	for _, part := range o.partsOf(r.PathValue("kind")) {
		shown := o.showPart(part)
		if cmp.Or(r.FormValue("port_id"), shown.Port) == shown.Port && cmp.Or(r.FormValue("device_id"), shown.Server) == shown.Server {
			listed = append(listed, shown)
		}
	}
	reply(rw, http.StatusOK, map[string][]stackPart{r.PathValue("kind"): listed})
}

func (o *OpenStack) onePart(rw http.ResponseWriter, r *http.Request) {
	switch part := o.part(r.PathValue("kind"), r.PathValue("id")); {
	case part == nil:
		replyText(rw, http.StatusNotFound, "{}")
	case r.Method == http.MethodGet:
		reply(rw, http.StatusOK, map[string]stackPart{"volume": o.showPart(part)})
	case part.Kind == Ports && slices.ContainsFunc(o.partsOf(Trunks), func(trunk *Part) bool { return trunk.On == part.Name }):
		replyText(rw, http.StatusConflict, "{}")
	default:
		o.remove(part)
		rw.WriteHeader(http.StatusNoContent)
	}
}
