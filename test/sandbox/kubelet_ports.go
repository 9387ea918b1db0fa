package sandbox

import (
	"io"
	"net"
	"net/http"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/httpstream"
	"k8s.io/apimachinery/pkg/util/httpstream/spdy"
	"k8s.io/client-go/tools/portforward"
)

// forwardPort leads from an etcd pod to the process on its Node, which is how KubeadmControlPlane reaches etcd.
func (k *kubelet) forwardPort(w http.ResponseWriter, r *http.Request) {
	member, err := net.Dial("tcp", k.etcdAddress(strings.TrimPrefix(r.PathValue("pod"), "etcd-")))
	if err != nil {
		http.Error(w, err.Error(), http.StatusBadGateway)
		return
	}
	defer member.Close()
	if _, err := httpstream.Handshake(r, w, []string{portforward.PortForwardProtocolV1Name}); err != nil {
		return
	}
	connection := spdy.NewResponseUpgrader().UpgradeResponse(w, r, func(stream httpstream.Stream, replied <-chan struct{}) error {
		if stream.Headers().Get(corev1.StreamType) == corev1.StreamTypeData {
			go func() {
				<-replied
				relay(stream, member)
			}()
		}
		return nil
	})
	if connection != nil {
		defer connection.Close()
		<-connection.CloseChan()
	}
}

func relay(stream httpstream.Stream, member net.Conn) {
	defer stream.Close()
	go io.Copy(member, stream)     //nolint:errcheck // either end may hang up
	_, _ = io.Copy(stream, member) // as above
}

// etcdAddress is empty, which cannot be dialled, for a Node that has no member.
func (k *kubelet) etcdAddress(node string) string {
	k.mu.Lock()
	etcd := k.etcd
	k.mu.Unlock()
	if etcd == nil {
		return ""
	}
	etcd.mu.Lock()
	defer etcd.mu.Unlock()
	if host := etcd.hosts[node]; host != nil {
		return host.tlsAddress
	}
	return ""
}

func (k *kubelet) serveEtcd(etcd *Etcd) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.etcd = etcd
}
