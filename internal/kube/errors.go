package kube

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/kubectl-machine/kubectl-machine/internal/text"
)

func statusCode(err error) int32 {
	var status apierrors.APIStatus
	if errors.As(err, &status) {
		return status.Status().Code
	}
	return 0
}

// LoggedOut is true if the server rejects the login, or the kubeconfig's credential plugin cannot renew it.
func LoggedOut(err error) bool {
	if err == nil {
		return false
	}
	return apierrors.IsUnauthorized(err) || strings.Contains(err.Error(), "getting credentials")
}

// WorkloadError is a failure to watch a workload cluster, which says nothing of the user's own login or of the Machines.
type WorkloadError struct{ Cause error }

// Error says which cluster it is.
func (e WorkloadError) Error() string { return "the workload cluster: " + Cause(e.Cause) }

// Transient is true of an error after which a write may or may not have been applied, and which may pass.
func Transient(err error) bool {
	if err == nil || errors.Is(err, context.Canceled) {
		return false
	}
	if code := statusCode(err); code != 0 {
		serverFailed := code >= 500 && !strings.Contains(err.Error(), "failed calling webhook")
		return serverFailed || code == http.StatusTooManyRequests
	}
	var untrusted *tls.CertificateVerificationError
	if errors.As(err, &untrusted) || LoggedOut(err) {
		return false
	}
	var network net.Error
	cutOff := errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || strings.Contains(err.Error(), "reading response body")
	return cutOff || errors.As(err, &network)
}

// Explain words a failed request in one line, naming the missing right where that is the cause.
func Explain(err error, verb, resource, namespace string) error {
	if err == nil {
		return nil
	}
	what := describeRequest(verb, resource, namespace)
	message := fmt.Sprintf("cannot %s: %s", what, Cause(err))
	switch {
	case strings.Contains(err.Error(), "admission webhook"):
		message += ". The webhook validates the whole object on every change, so fix what it names first"
	case strings.Contains(err.Error(), "failed calling webhook"):
		message += ". The controller's pod serves that webhook, so bring it back first"
	case apierrors.IsForbidden(err) && strings.Contains(err.Error(), " cannot "):
		message = text.NoRight + what
	}
	return explained{message, err}
}

func describeRequest(verb, resource, namespace string) string {
	if namespace == "" {
		return verb + " " + resource
	}
	return verb + " " + resource + " in namespace " + namespace
}

// Cause is an error without the URL and the wrapping that client-go adds.
func Cause(err error) string {
	var request *url.Error
	switch {
	case apierrors.IsUnauthorized(err):
		return "the login has expired or is not valid; log in again"
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer in time"
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return "the connection was closed"
	case errors.As(err, &request):
		err = request.Err
	}
	return strings.Join(strings.Fields(err.Error()), " ")
}

type explained struct {
	message string
	cause   error
}

func (e explained) Error() string { return e.message }
func (e explained) Unwrap() error { return e.cause }
