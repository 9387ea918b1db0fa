package cloudsim

import (
	"net/http"
	"strings"
)

const envelope = `<Envelope xmlns="http://schemas.xmlsoap.org/soap/envelope/" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance"><Body>%s</Body></Envelope>`

// Calls is true of a request for one of these methods of vCenter.
func Calls(r *http.Request, methods ...string) bool {
	body := BodyOf(r)
	for _, method := range methods {
		if strings.Contains(body, "<"+method+" ") {
			return true
		}
	}
	return false
}

// SOAPFault answers as vCenter does.
func SOAPFault(rw http.ResponseWriter, kind string) {
	detail := `<` + kind + `Fault xmlns="urn:vim25" xsi:type="` + kind + `"/>`
	replyText(rw, http.StatusInternalServerError, envelope, `<Fault><faultcode>ServerFaultCode</faultcode><detail>`+detail+`</detail></Fault>`)
}

// ServeHTTP adds what the simulator lacks: rights, and a VM that slips out of sight.
func (v *VCenter) ServeHTTP(rw http.ResponseWriter, r *http.Request) {
	v.mu.Lock()
	trouble := v.trouble
	v.mu.Unlock()
	switch writes := Calls(r, "PowerOffVM_Task", "ReconfigVM_Task", "Destroy_Task"); {
	case trouble.ReadOnly && Calls(r, "HasPrivilegeOnEntity"):
		denials := strings.Repeat("<returnval>false</returnval>", strings.Count(BodyOf(r), "<privId>"))
		replyText(rw, http.StatusOK, envelope, `<HasPrivilegeOnEntityResponse xmlns="urn:vim25">`+denials+`</HasPrivilegeOnEntityResponse>`)
	case trouble.ReadOnly && writes, trouble.NoBrowsing && Calls(r, "SearchDatastore_Task"):
		SOAPFault(rw, "NoPermission")
	case trouble.Forgetful && writes:
		SOAPFault(rw, "ManagedObjectNotFound")
	default:
		v.model.Service.ServeMux.ServeHTTP(rw, r)
	}
}
