package vsphere

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/url"
	"os"
	"strconv"
	"strings"

	"github.com/vmware/govmomi/fault"
	"github.com/vmware/govmomi/session"
	"github.com/vmware/govmomi/session/cache"
	"github.com/vmware/govmomi/vapi/rest"
	"github.com/vmware/govmomi/vim25"
	"github.com/vmware/govmomi/vim25/soap"
	"github.com/vmware/govmomi/vim25/types"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
)

// login shares govc's variables and its saved sessions.
type login struct {
	session cache.Session
	// Each client is nil until its first request.
	soap *vim25.Client
	rest *rest.Client
}

var errDisabled = ending.Refused("a disabled method gives the VM deletion protection, as backup software sets; " +
	"whatever disabled it has to enable it again")

func noCredentials(cause string) error {
	return fmt.Errorf("found no usable vSphere credentials; set GOVC_URL, GOVC_USERNAME and GOVC_PASSWORD (%s)", cause)
}

func readLogin() (*login, error) {
	address, err := soap.ParseURL(os.Getenv("GOVC_URL"))
	if err != nil || address == nil {
		return nil, noCredentials("GOVC_URL names no server") // the error would repeat a password
	}
	// As for govc, either may be the path of a file.
	user, errUser := session.Secret(os.Getenv("GOVC_USERNAME"))
	password, errPassword := session.Secret(os.Getenv("GOVC_PASSWORD"))
	if err := cmp.Or(errUser, errPassword); err != nil {
		return nil, noCredentials(err.Error())
	}
	inURL, _ := address.User.Password()
	address.User = url.UserPassword(cmp.Or(user, address.User.Username()), cmp.Or(password, inURL))
	insecure, _ := strconv.ParseBool(os.Getenv("GOVC_INSECURE")) // anything else verifies
	persist, err := strconv.ParseBool(os.Getenv("GOVC_PERSIST_SESSION"))
	return &login{session: cache.Session{URL: address, Insecure: insecure, Passthrough: err == nil && !persist}}, nil
}

func (l *login) server() string { return l.session.URL.Hostname() }

func configure(client *soap.Client) error {
	client.Timeout = cloud.DeletionTimeout // a task is awaited in one request
	if authorities := os.Getenv("GOVC_TLS_CA_CERTS"); authorities != "" {
		if err := client.SetRootCAs(authorities); err != nil {
			return err
		}
	}
	return client.LoadThumbprints(os.Getenv("GOVC_TLS_KNOWN_HOSTS"))
}

// ask runs requests that are safe to repeat.
func (l *login) ask(ctx context.Context, action string, requests func(*vim25.Client) error) error {
	return l.explain(action, cloud.RetryTransient(ctx, status, func() error {
		if l.soap == nil {
			client := new(vim25.Client)
			if err := l.session.Login(ctx, client, configure); err != nil {
				return err
			}
			l.soap = client
		}
		return requests(l.soap)
	}))
}

// askREST is for tags, which have a login of their own.
func (l *login) askREST(ctx context.Context, requests func(*rest.Client) error) error {
	return l.explain("read tags", cloud.RetryTransient(ctx, status, func() error {
		if l.rest == nil {
			client := new(rest.Client)
			if err := l.session.Login(ctx, client, configure); err != nil {
				return err
			}
			l.rest = client
		}
		return requests(l.rest)
	}))
}

// status knows only the answers that pass, since the library keeps a status's code to itself in some of its errors.
func status(err error) int {
	for _, code := range []int{http.StatusTooManyRequests, http.StatusServiceUnavailable} {
		if strings.Contains(err.Error(), http.StatusText(code)) {
			return code
		}
	}
	return 0
}

func (l *login) explain(action string, err error) error {
	var ended *ending.Error
	switch {
	case err == nil || errors.Is(err, context.Canceled) || errors.As(err, &ended) || cloud.IsUnseen(err):
		return err
	case fault.Is(err, &types.InvalidLogin{}):
		return noCredentials(l.server() + " rejects the login")
	case fault.Is(err, &types.NoPermission{}):
		return fmt.Errorf("your vSphere credentials lack the right to %s", action)
	case fault.Is(err, &types.MethodDisabled{}):
		return errDisabled
	}
	return fmt.Errorf("vCenter %s fails to %s: %s", l.server(), action, cloud.OneLine(err))
}
