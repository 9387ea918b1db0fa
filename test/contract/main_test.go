// Package contract holds the orphans commands to one contract on every cloud. It runs in process, through each cloud's own library.
package contract

import (
	"encoding/pem"
	"flag"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/kubectl-machine/kubectl-machine/test/cloudsim"
)

var long = flag.Bool("long", false, "fill 2,000 accounts")

// platform is one cloud's server. Its library reads the environment, so one test at a time may use it.
type platform struct {
	sync.Mutex
	cloudsim.Cloud
	name string
}

var (
	azureCloud, stackCloud, vCenter = cloudsim.NewAzure(), cloudsim.NewOpenStack(), cloudsim.NewVCenter()

	aws       = &platform{Cloud: cloudsim.NewEC2(), name: "aws"}
	azure     = &platform{Cloud: azureCloud, name: "azure"}
	gcp       = &platform{Cloud: cloudsim.NewGCE(), name: "gcp"}
	openStack = &platform{Cloud: stackCloud, name: "openstack"}
	vSphere   = &platform{Cloud: vCenter, name: "vsphere"}

	// home holds the logins.
	home string
)

func TestMain(m *testing.M) {
	home = must(os.MkdirTemp("", "contract"))
	defer os.RemoveAll(home)
	defer vCenter.Close()
	compute := heldToDiscovery(gcp) // while the go command still has its home
	forgetUsersClouds()
	certificate := filepath.Join(home, "ca.pem")
	setenv("HOME="+home, "PATH="+home+string(os.PathListSeparator)+os.Getenv("PATH"), "SSL_CERT_FILE="+certificate, "GOVC_TLS_CA_CERTS="+certificate)
	for p, handler := range map[*platform]http.Handler{aws: aws, gcp: compute, openStack: openStack} {
		server := httptest.NewServer(handler)
		defer server.Close()
		setenv(p.Login(server.URL, home)...)
	}
	for _, p := range []*platform{azure, vSphere} {
		server := httptest.NewTLSServer(p)
		defer server.Close()
		check(os.WriteFile(certificate, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: server.Certificate().Raw}), 0o600))
		setenv(p.Login(server.URL, home)...)
	}
	m.Run()
}

func forgetUsersClouds() {
	ofCloud := regexp.MustCompile(`(?i)^(AWS|AZURE|CLOUDSDK|GOOGLE|GOVC|GOVMOMI|OS|HTTPS?)_`)
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); ofCloud.MatchString(name) {
			check(os.Unsetenv(name))
		}
	}
}

func setenv(variables ...string) {
	for _, variable := range variables {
		name, value, _ := strings.Cut(variable, "=")
		check(os.Setenv(name, value))
	}
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

// target is a cloud under one of the Machine APIs.
type target struct {
	*platform
	clusterAPI bool
}

func (t target) String() string {
	if t.clusterAPI {
		return t.name + "-cluster-api"
	}
	return t.name + "-openshift"
}

func openShiftOn(platforms ...*platform) (targets []target) {
	for _, p := range platforms {
		targets = append(targets, target{p, false})
	}
	return targets
}

func clusterAPIOn(platforms ...*platform) (targets []target) {
	for _, p := range platforms {
		targets = append(targets, target{p, true})
	}
	return targets
}

func bothOn(platforms ...*platform) []target {
	return append(openShiftOn(platforms...), clusterAPIOn(platforms...)...)
}

var (
	everywhere = bothOn(aws, azure, gcp, openStack, vSphere)
	// marking are those whose providers mark their instances.
	marking = append(bothOn(aws, azure, gcp), openShiftOn(openStack, vSphere)...)
)

// on runs a case in a fresh cluster and account for each target.
func on(t *testing.T, targets []target, run func(*world)) {
	t.Parallel()
	for _, target := range targets {
		t.Run(target.String(), func(t *testing.T) {
			t.Parallel()
			run(newWorld(t, target))
		})
	}
}
