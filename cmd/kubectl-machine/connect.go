package main

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

	"github.com/spf13/pflag"
	"k8s.io/cli-runtime/pkg/genericclioptions"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/kubectl-machine/kubectl-machine/pkg/cluster"
	"github.com/kubectl-machine/kubectl-machine/pkg/ops"
	"github.com/kubectl-machine/kubectl-machine/pkg/orphan"
)

var errNoKubeconfig = errors.New("no cluster is configured: log in, set KUBECONFIG or give --kubeconfig")

// addConnectionFlags binds all of kubectl's connection flags, and shows only those that most people need.
func addConnectionFlags(flags *pflag.FlagSet) *genericclioptions.ConfigFlags {
	kube := genericclioptions.NewConfigFlags(true)
	kube.Username = new("")
	kube.AddFlags(flags)
	// With its own Password flag, ConfigFlags would prompt whenever the kubeconfig names no user.
	password := flags.String("password", "", "Password for basic authentication to the API server")
	kube.WrapConfigFn = func(config *rest.Config) *rest.Config {
		config.Password = cmp.Or(*password, config.Password)
		return config
	}
	shown := map[string]string{
		"namespace":  "Namespace of the Machines",
		"context":    "Context of the kubeconfig to use",
		"kubeconfig": "Path to the kubeconfig",
	}
	flags.VisitAll(func(flag *pflag.Flag) {
		usage, show := shown[flag.Name]
		flag.Usage, flag.Hidden = cmp.Or(usage, flag.Usage), !show
	})
	return kube
}

// scope is the part of the configuration that needs no kubeconfig.
func (g *globals) scope() cluster.Config {
	config := cluster.Config{Namespace: *g.kube.Namespace, API: g.api}
	// Suggested commands must reach the same cluster. Credentials are never repeated.
	config.Flags = flagWords("--kubeconfig", *g.kube.KubeConfig, "--context", *g.kube.Context, "--cluster", *g.kube.ClusterName,
		"--user", *g.kube.AuthInfoName, "--server", *g.kube.APIServer, "--as", *g.kube.Impersonate)
	config.WorkloadFlags = flagWords("--kubeconfig", cmp.Or(g.workloadKubeconfig, *g.kube.KubeConfig), "--context", g.workloadContext)
	return config
}

func flagWords(pairs ...string) []string {
	var words []string
	for i := 0; i < len(pairs); i += 2 {
		if pairs[i+1] != "" {
			words = append(words, pairs[i], pairs[i+1])
		}
	}
	return words
}

func (g *globals) config() (cluster.Config, error) {
	config := g.scope()
	loader := g.kube.ToRawKubeConfigLoader()
	raw, err := loader.RawConfig()
	if err != nil {
		return config, fmt.Errorf("cannot load the kubeconfig: %w", err)
	}
	// client-go would fall back on localhost:8080.
	named := cmp.Or(*g.kube.APIServer, *g.kube.Context, *g.kube.ClusterName)
	if cmp.Or(named, raw.CurrentContext, os.Getenv("KUBERNETES_SERVICE_HOST")) == "" {
		return config, errNoKubeconfig
	}
	if config.REST, err = g.kube.ToRESTConfig(); err != nil {
		return config, fmt.Errorf("cannot use the kubeconfig: %w", err)
	}
	config.ContextNamespace, _, _ = loader.Namespace()
	if g.workloadKubeconfig != "" || g.workloadContext != "" {
		rules := clientcmd.NewDefaultClientConfigLoadingRules()
		rules.ExplicitPath = cmp.Or(g.workloadKubeconfig, *g.kube.KubeConfig)
		overrides := &clientcmd.ConfigOverrides{CurrentContext: g.workloadContext}
		if config.Workload, err = clientcmd.NewNonInteractiveDeferredLoadingClientConfig(rules, overrides).ClientConfig(); err != nil {
			return config, fmt.Errorf("cannot use the workload cluster's kubeconfig: %w", err)
		}
	}
	return config, nil
}

// connect returns, even with an error, an operator that can use the local records.
func connect(ctx context.Context, config cluster.Config) (*ops.Operator, error) {
	operator := localOperator()
	operator.Server, operator.ServerCA = config.REST.Host, fingerprint(config.REST)
	client, err := cluster.Connect(ctx, config)
	if err != nil {
		return operator, err
	}
	operator.Cluster, operator.SaveConsoles = client, true
	operator.Records, err = orphan.NewStore(recordsDir(), config.REST)
	return operator, err
}

func localOperator() *ops.Operator {
	store, _ := orphan.NewStore(recordsDir(), nil) // only a cluster's configuration can be wrong
	return &ops.Operator{Records: store}
}

func fingerprint(config *rest.Config) string {
	authority := config.CAData
	if config.CAFile != "" {
		authority, _ = os.ReadFile(config.CAFile) // connecting reports an unreadable file
	}
	if len(authority) == 0 {
		return ""
	}
	return fmt.Sprintf("sha256:%x", sha256.Sum256(authority))
}

// recordsDir is empty if there is no home; the store then says so when it is needed.
func recordsDir() string {
	state := os.Getenv("XDG_STATE_HOME")
	if strings.TrimSpace(state) == "" {
		home, err := os.UserHomeDir()
		if err != nil {
			return ""
		}
		state = filepath.Join(home, ".local", "state")
	}
	return filepath.Join(state, "kubectl-machine")
}
