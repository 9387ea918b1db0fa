// Package cloudsim holds a loopback stand-in for each cloud. It marks instances as that cloud's providers do.
package cloudsim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Cloud is a cloud's API, and what its own administrator can do.
type Cloud interface {
	http.Handler
	// Login writes what a user needs into a folder, and returns the environment that leads to the server at this URL.
	Login(url, folder string) []string
	Start(Spec) VM
	Runs(VM) bool
	End(VM)
	Protect(VM)
	// Suffer replaces the trouble that the cloud is in.
	Suffer(Trouble)
	// Reset removes every instance, part and trouble.
	Reset()
}

// Place is where an instance is, as seen from the cluster under test.
type Place int

// The places.
const (
	Home Place = iota
	// Beside is another zone, cell, resource group or folder, which the cluster may use too.
	Beside
	// Far is another region, resource group or folder, which it does not use.
	Far
)

// Spec is an instance to start.
type Spec struct {
	Name string
	// Cluster is whose mark it bears; empty for none. Namespace is set for Cluster API's mark, and empty for OpenShift's.
	Cluster, Namespace string
	// ByProvider adds what only a Machine's provider writes, where the cloud has any such thing.
	ByProvider   bool
	ControlPlane bool
	// OldMark is that of Azure until OpenShift 4.12.
	OldMark bool
	Place   Place
	// Abroad puts it in another account.
	Abroad           bool
	Network, Address string
	// Created is now if it is zero.
	Created time.Time
	// UID is its Machine's, or its VSphereVM's.
	UID string
	// Alias is a name that the user's own tags put in place of Name, on AWS.
	Alias string
	// Disk is the name of a further disk that is set to be deleted with it.
	Disk string
}

// VM is an instance that was started.
type VM struct {
	Spec
	ID, ProviderID string
	handle         string
}

// Trouble is what can be wrong with a cloud, or with the user's credentials.
type Trouble struct {
	// NoBrowsing denies a look into a datastore.
	NoBrowsing bool
	// Abroad logs the user in to the other account.
	Abroad bool
	// Outage takes Beside off the air. Compute Engine has three ways to say so.
	Outage Outage
	// ReadOnly denies every deletion.
	ReadOnly bool
	// Forgetful answers a termination with "not found", and lets the instance run.
	Forgetful bool
	// Policy denies every request, for a reason other than the user's rights.
	Policy bool
}

// Outage is how a cloud tells of one.
type Outage int

// The forms of an outage.
const (
	NoOutage Outage = iota
	Unreachable
	ScopeWarning
	PageWarning
)

// pageSize is small, so that every list has pages.
const pageSize = 4

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func reply[T any](rw http.ResponseWriter, status int, body T) {
	replyText(rw, status, "%s", must(json.Marshal(body)))
}

func replyText(rw http.ResponseWriter, status int, format string, args ...any) {
	rw.Header().Set("Content-Type", "application/json")
	rw.WriteHeader(status)
	fmt.Fprintf(rw, format, args...)
}

// BodyOf leaves the request readable.
func BodyOf(r *http.Request) string {
	body, _ := io.ReadAll(r.Body)
	r.Body = io.NopCloser(bytes.NewReader(body))
	return string(body)
}
