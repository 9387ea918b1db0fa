package sandbox

import (
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	clientv3 "go.etcd.io/etcd/client/v3"
	"go.uber.org/zap"
	"google.golang.org/grpc"
	"google.golang.org/grpc/backoff"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// etcdHost is the etcd of one Node. Its Address is only a name: it listens on loopback.
type etcdHost struct {
	standin.Instance
	program, dir       string
	peerURL, clientURL string
	// tlsAddress is where the port of its pod leads.
	tlsAddress string
	joinFlags  []string

	// process and client are nil while it has no power.
	process *Process
	client  *clientv3.Client
}

func (e *Etcd) newHost(instance standin.Instance) *etcdHost {
	peer := FreePort()
	return &etcdHost{
		Instance: instance, program: e.program, dir: filepath.Join(e.dir, peer),
		peerURL: "http://127.0.0.1:" + peer, clientURL: "http://127.0.0.1:" + FreePort(), tlsAddress: "127.0.0.1:" + FreePort(),
	}
}

// running is false of a member that has been removed, which ends by itself.
func (h *etcdHost) running() bool { return h.process != nil && !h.process.Ended() }

func (h *etcdHost) start() error {
	cmd := exec.Command(h.program, append([]string{
		"--name=" + h.Node, "--data-dir=" + h.dir, "--unsafe-no-fsync", "--log-level=error", "--auto-tls", "--enable-grpc-gateway=false",
		"--listen-peer-urls=" + h.peerURL, "--initial-advertise-peer-urls=" + h.peerURL,
		"--listen-client-urls=" + h.clientURL + ",https://" + h.tlsAddress, "--advertise-client-urls=" + h.clientURL,
	}, h.joinFlags...)...)
	cmd.Env = []string{"GOMAXPROCS=1"}
	var err error
	if h.process, err = start(cmd); err != nil {
		return err
	}
	soon := grpc.ConnectParams{Backoff: backoff.Config{BaseDelay: 50 * time.Millisecond, Multiplier: 1}, MinConnectTimeout: etcdPatience}
	h.client, err = clientv3.New(clientv3.Config{
		Endpoints: []string{h.clientURL}, Logger: zap.NewNop(), DialOptions: []grpc.DialOption{grpc.WithConnectParams(soon)},
	})
	return err
}

// shutDown lets a leader hand over first.
func (h *etcdHost) shutDown() {
	if h.process != nil {
		_ = h.client.Close() // it would hold the server up
		h.process.Signal(syscall.SIGTERM)
		select {
		case <-h.process.done:
		case <-time.After(etcdPatience):
		}
	}
	h.stop()
}

func (h *etcdHost) stop() {
	if h.process != nil {
		_ = h.client.Close() // nothing is left to flush
		h.process.Kill()
	}
	h.process, h.client = nil, nil
}
