package cluster

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"sync/atomic"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
)

// configFromSecret reads the kubeconfig that Cluster API keeps for a workload cluster.
func (s *Site) configFromSecret(ctx context.Context) (*rest.Config, error) {
	var secret corev1.Secret
	name := s.cluster + "-kubeconfig"
	if err := s.client.live.Get(ctx, kube.Secrets, s.namespace, name, &secret); err != nil {
		return nil, kube.Explain(err, "get", "secrets/"+name, s.namespace)
	}
	config, err := inertConfig(secret.Data["value"])
	if err != nil {
		return nil, fmt.Errorf("refusing Secret %s: %w", name, err)
	}
	return config, nil
}

// inertConfig accepts only a kubeconfig that runs nothing and reads no file: whoever can write the Secret is not trusted with this computer.
func inertConfig(data []byte) (*rest.Config, error) {
	config, err := clientcmd.Load(data)
	if err != nil {
		return nil, errors.New("it is not a kubeconfig") // the parser's error might quote a credential
	}
	for _, user := range config.AuthInfos {
		switch {
		case user.Exec != nil:
			return nil, errors.New("it names an exec plugin")
		case user.AuthProvider != nil:
			return nil, errors.New("it names an auth provider")
		case user.TokenFile != "" || user.ClientCertificate != "" || user.ClientKey != "":
			return nil, errors.New("it names a local file")
		}
	}
	for _, cluster := range config.Clusters {
		if cluster.CertificateAuthority != "" {
			return nil, errors.New("it names a local file")
		}
	}
	return clientcmd.NewNonInteractiveClientConfig(*config, config.CurrentContext, &clientcmd.ConfigOverrides{}, nil).ClientConfig()
}

// renewToken makes a configuration read its Secret again when its token is rejected. On EKS a token lasts 15 minutes.
func (s *Site) renewToken(config *rest.Config) {
	if config.BearerToken == "" {
		return
	}
	token := &atomic.Pointer[string]{}
	token.Store(new(config.BearerToken))
	config.Wrap(func(next http.RoundTripper) http.RoundTripper {
		return tokenRenewer{next: next, site: s, host: config.Host, token: token}
	})
}

type tokenRenewer struct {
	next  http.RoundTripper
	site  *Site
	host  string
	token *atomic.Pointer[string]
}

func (r tokenRenewer) RoundTrip(request *http.Request) (*http.Response, error) {
	token := *r.token.Load()
	response, err := r.next.RoundTrip(withToken(request, token))
	if err != nil || response.StatusCode != http.StatusUnauthorized {
		return response, err
	}
	latest, unread := r.site.configFromSecret(request.Context())
	renewed := unread == nil && latest.Host == r.host && latest.BearerToken != token
	if !renewed {
		return response, nil
	}
	response.Body.Close()
	r.token.Store(&latest.BearerToken)
	again := withToken(request, latest.BearerToken)
	if request.GetBody != nil {
		if again.Body, err = request.GetBody(); err != nil {
			return nil, err
		}
	}
	return r.next.RoundTrip(again)
}

func withToken(request *http.Request, token string) *http.Request {
	request = request.Clone(request.Context())
	request.Header.Set("Authorization", "Bearer "+token)
	return request
}
