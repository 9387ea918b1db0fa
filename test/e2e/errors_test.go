package e2e

import (
	"net/http"
	"strings"
	"testing"

	"k8s.io/client-go/rest"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

func oneLine(t *testing.T, result sandbox.Result, text string) {
	t.Helper()
	result.Exits(1).Says("error: ", text)
	expect(t, strings.Count(result.Stderr, "\n") == 1 && result.Stdout == "", "want one line:%s", result)
}

func TestBadConnectionsGiveOneLine(t *testing.T) {
	w := newWorld(t)
	expired := rest.CopyConfig(w.Config)
	expired.BearerToken = "expired"
	silent := sandbox.NewProxy(t, w.Config)
	silent.Inject(func(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() })
	for kubeconfig, text := range map[string]string{
		"": "no cluster is configured",
		kubeconfigFor(t, "https://127.0.0.1:"+sandbox.FreePort()): "connection refused",
		kubeconfigFor(t, silent.URL):                              "no answer in time",
		sandbox.WriteKubeconfig(t, expired):                       "log in again",
	} {
		for _, args := range [][]string{{"doctor"}, {"delete", w.Masters[0], "--yes"}} {
			oneLine(t, w.With("KUBECONFIG="+kubeconfig).Plugin(append(args, "--request-timeout=2s")...), text)
		}
	}
}
