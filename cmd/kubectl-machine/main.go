// Command kubectl-machine is the plugin behind "oc machine" and "kubectl machine".
package main

import (
	"os"
	"os/signal"
	"syscall"

	"github.com/go-logr/logr"
	"k8s.io/cli-runtime/pkg/genericiooptions"
	_ "k8s.io/client-go/plugin/pkg/client/auth" // kubeconfigs may name an auth provider
	"k8s.io/klog/v2"
)

func main() {
	klog.SetLogger(logr.Discard()) // client-go's own log would tear the progress display
	signal.Ignore(syscall.SIGPIPE) // a reader that goes away must not stop an operation half-way

	g := &globals{IOStreams: genericiooptions.IOStreams{In: os.Stdin, Out: os.Stdout, ErrOut: os.Stderr}}
	os.Exit(g.exitCode(newRoot(g).ExecuteContext(untilSignalled())))
}
