package openstack

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"

	"github.com/gophercloud/gophercloud/v2"
	"github.com/gophercloud/gophercloud/v2/openstack"
	"github.com/gophercloud/gophercloud/v2/openstack/config"
	"github.com/gophercloud/gophercloud/v2/openstack/config/clouds"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
)

// login is the user's own way into a project.
type login struct {
	auth     gophercloud.AuthOptions
	endpoint gophercloud.EndpointOpts
	tls      *tls.Config
	// provider is nil until the first request.
	provider *gophercloud.ProviderClient
}

// readLogin prefers what the user has chosen to the cloud's name in the cluster's Machines.
func readLogin(owner cloud.Owner) (*login, error) {
	name := cmp.Or(owner.Profile, os.Getenv("OS_CLOUD"))
	if name == "" && os.Getenv("OS_AUTH_URL") != "" {
		return readOpenRC()
	}
	name = cmp.Or(name, owner.Only("cloud"))
	options := []clouds.ParseOption{clouds.WithCloudName(name)}
	if password := os.Getenv("OS_PASSWORD"); password != "" { // a downloaded clouds.yaml has none
		options = append(options, clouds.WithPassword(password))
	}
	auth, endpoint, tlsConfig, err := clouds.Parse(options...)
	if err != nil {
		return nil, noCredentials(err)
	}
	return &login{auth: auth, endpoint: endpoint, tls: tlsConfig}, nil
}

// readOpenRC passes the variables through the parser of clouds.yaml, since the library's own reader knows neither domain of an openrc.
func readOpenRC() (*login, error) {
	entry := clouds.Cloud{CACertFile: os.Getenv("OS_CACERT"), ClientCertFile: os.Getenv("OS_CERT"), ClientKeyFile: os.Getenv("OS_KEY")}
	entry.AuthInfo = &clouds.AuthInfo{
		AuthURL: os.Getenv("OS_AUTH_URL"), Token: os.Getenv("OS_TOKEN"),
		Username: os.Getenv("OS_USERNAME"), UserID: os.Getenv("OS_USER_ID"), Password: os.Getenv("OS_PASSWORD"),
		UserDomainName: os.Getenv("OS_USER_DOMAIN_NAME"), UserDomainID: os.Getenv("OS_USER_DOMAIN_ID"),
		ProjectID:         cmp.Or(os.Getenv("OS_PROJECT_ID"), os.Getenv("OS_TENANT_ID")),
		ProjectName:       cmp.Or(os.Getenv("OS_PROJECT_NAME"), os.Getenv("OS_TENANT_NAME")),
		ProjectDomainName: os.Getenv("OS_PROJECT_DOMAIN_NAME"), ProjectDomainID: os.Getenv("OS_PROJECT_DOMAIN_ID"),
		DomainName: os.Getenv("OS_DOMAIN_NAME"), DomainID: os.Getenv("OS_DOMAIN_ID"),
		ApplicationCredentialID:     os.Getenv("OS_APPLICATION_CREDENTIAL_ID"),
		ApplicationCredentialName:   os.Getenv("OS_APPLICATION_CREDENTIAL_NAME"),
		ApplicationCredentialSecret: os.Getenv("OS_APPLICATION_CREDENTIAL_SECRET"),
	}
	data, err := json.Marshal(clouds.Clouds{Clouds: map[string]clouds.Cloud{"openrc": entry}})
	if err != nil {
		return nil, err
	}
	auth, endpoint, tlsConfig, err := clouds.Parse(clouds.WithCloudName("openrc"), clouds.WithCloudsYAML(bytes.NewReader(data)))
	if err != nil {
		return nil, noCredentials(err)
	}
	return &login{auth: auth, endpoint: endpoint, tls: tlsConfig}, nil
}

func noCredentials(cause error) error {
	return fmt.Errorf("found no usable OpenStack credentials; set OS_CLOUD to an entry of clouds.yaml, or source an openrc (%s)",
		cloud.OneLine(cause))
}

// service is one of OpenStack's APIs.
type service struct {
	open func(*gophercloud.ProviderClient, gophercloud.EndpointOpts) (*gophercloud.ServiceClient, error)
	// version is the microversion to ask for, and fallback the one for a cloud that is too old for that.
	version, fallback string
}

var (
	// 2.69 is the first to tell of a cell that is down, and 2.26 the first with tags.
	nova    = service{open: openstack.NewComputeV2, version: "2.69", fallback: "2.26"}
	neutron = service{open: openstack.NewNetworkV2}
	cinder  = service{open: openstack.NewBlockStorageV3}
)

// ask makes a request that is safe to repeat.
func (l *login) ask(ctx context.Context, of service, request func(*gophercloud.ServiceClient) error) error {
	if err := l.authenticate(ctx); err != nil {
		return err
	}
	return cloud.RetryTransient(ctx, status, func() error {
		client, err := of.open(l.provider, l.endpoint)
		if err != nil {
			return err
		}
		client.Microversion = of.version
		if err := request(client); status(err) != http.StatusNotAcceptable || of.fallback == "" {
			return err
		}
		client.Microversion = of.fallback
		return request(client)
	})
}

func (l *login) authenticate(ctx context.Context) error {
	if l.provider != nil {
		return nil
	}
	l.auth.AllowReauth = l.auth.TokenID == ""
	client := http.Client{Timeout: cloud.RequestTimeout}
	provider, err := config.NewProviderClient(ctx, l.auth, config.WithTLSConfig(l.tls), config.WithHTTPClient(client))
	if err != nil {
		return noCredentials(err)
	}
	l.provider = provider
	return nil
}

func status(err error) int {
	var reply gophercloud.ErrUnexpectedResponseCode
	if errors.As(err, &reply) {
		return reply.Actual
	}
	return 0
}

func explain(err error, action string) error {
	switch {
	case status(err) == 0:
		return err
	case status(err) == http.StatusForbidden:
		return fmt.Errorf("your OpenStack credentials lack the right to %s", action)
	}
	return fmt.Errorf("OpenStack fails to %s: %s", action, cloud.OneLine(err))
}

// ignoreGone is for a request about one thing.
func ignoreGone(err error) error {
	if status(err) == http.StatusNotFound {
		return nil
	}
	return err
}
