package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"io"
	"net/url"
	"syscall"
	"testing"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var (
	errRefused  = inRequest(syscall.ECONNREFUSED)
	errTimedOut = inRequest(context.DeadlineExceeded)
	errLogin    = apierrors.NewUnauthorized("expired")
	errNoRight  = forbidden(`User "alice" cannot list resource "pods"`)
	errWebhook  = apierrors.NewInternalError(errors.New(`failed calling webhook "w"`))
)

func inRequest(err error) error { return &url.Error{Op: "Get", URL: "/api", Err: err} }

func forbidden(why string) error {
	return apierrors.NewForbidden(schema.GroupResource{Resource: "pods"}, "", errors.New(why))
}

func TestTransient(t *testing.T) {
	for want, errs := range map[bool][]error{
		true: {
			errRefused, errTimedOut, io.EOF, io.ErrUnexpectedEOF, errors.New("stream error when reading response body"),
			apierrors.NewTooManyRequests("slow down", 0), apierrors.NewInternalError(errors.New("etcd has no leader")),
		},
		false: {
			nil, errLogin, errNoRight, errWebhook, errors.New("bad JSON"), inRequest(context.Canceled),
			inRequest(&tls.CertificateVerificationError{Err: errors.New("unknown authority")}),
			inRequest(errors.New("getting credentials: exec: no such file")),
		},
	} {
		for _, err := range errs {
			if Transient(err) != want {
				t.Errorf("%v: want %t", err, want)
			}
		}
	}
}

func TestExplain(t *testing.T) {
	for _, c := range []struct {
		err             error
		namespace, want string
	}{
		{errNoRight, "ns", "you lack the right to list pods in namespace ns"},
		{forbidden("over quota"), "", "cannot list pods: pods is forbidden: over quota"},
		{errLogin, "", "cannot list pods: the login has expired or is not valid; log in again"},
		{errTimedOut, "", "cannot list pods: no answer in time"},
		{inRequest(io.EOF), "", "cannot list pods: the connection was closed"},
		{inRequest(errors.New("two\n  lines")), "", "cannot list pods: two lines"},
		{
			errWebhook, "", `cannot list pods: Internal error occurred: failed calling webhook "w". ` +
				"The controller's pod serves that webhook, so bring it back first",
		},
		{
			forbidden("admission webhook says it cannot be"), "", "cannot list pods: pods is forbidden: admission webhook says it cannot be. " +
				"The webhook validates the whole object on every change, so fix what it names first",
		},
	} {
		if got := Explain(c.err, "list", "pods", c.namespace); got.Error() != c.want || !errors.Is(got, c.err) {
			t.Errorf("got %q, want %q around its cause", got, c.want)
		}
	}
	if err := Explain(nil, "list", "pods", ""); err != nil {
		t.Errorf("success became %v", err)
	}
}
