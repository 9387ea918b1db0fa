package sandbox

import (
	"crypto/rand"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	"k8s.io/client-go/util/cert"
	"sigs.k8s.io/controller-runtime/pkg/client"
)

// Plane is etcd and kube-apiserver, and after Run also kube-controller-manager, kube-scheduler and the stand-in kubelet.
type Plane struct {
	Config     *rest.Config
	Kubeconfig string
	Client     client.WithWatch
	Clientset  kubernetes.Interface

	// Etcd is the address of the API server's store.
	Etcd string
	// controllers and system are the kubeconfigs of the Machine controllers, a service account, and of Kubernetes' own.
	controllers, system string

	owner   T
	dir     string
	crds    []*apiextensionsv1.CustomResourceDefinition
	kubelet *kubelet
	servers map[string]*Process
	// standInLog holds the errors of the stand-ins that run in this process.
	standInLog Output
}

// NewPlane starts the API server, with these resources. It ends with t.
func NewPlane(t T, crds ...*apiextensionsv1.CustomResourceDefinition) *Plane {
	t.Helper()
	p := &Plane{owner: t, dir: t.TempDir(), crds: crds, servers: map[string]*Process{}}
	certificate, key, err := cert.GenerateSelfSignedCertKey("localhost", []net.IP{net.IPv4(127, 0, 0, 1)}, nil)
	Must(t, err)
	etcd, port, token := "http://127.0.0.1:"+FreePort(), FreePort(), rand.Text()
	p.Config = &rest.Config{Host: "https://127.0.0.1:" + port, BearerToken: token, QPS: -1, WarningHandler: rest.NoWarnings{}}
	p.Config.CAData, p.Etcd = certificate, etcd
	p.Kubeconfig = WriteKubeconfig(t, p.Config)
	tokens := fmt.Appendf(nil, "%s,admin,admin,system:masters\n", token)
	login := func(user string) string {
		config := rest.CopyConfig(p.Config)
		config.BearerToken = rand.Text()
		tokens = fmt.Appendf(tokens, "%s,%s,%[2]s,system:masters\n", config.BearerToken, user)
		return WriteKubeconfig(t, config)
	}
	p.controllers, p.system = login("system:serviceaccount:sandbox:controllers"), login("system:kube-controller-manager")
	keyFile := p.write("key.pem", key)

	p.serve("etcd", "--data-dir="+filepath.Join(p.dir, "etcd"), "--unsafe-no-fsync", "--log-level=error",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd, "--listen-peer-urls=http://127.0.0.1:"+FreePort())
	server := p.serve("kube-apiserver", "--etcd-servers="+etcd, "--secure-port="+port,
		"--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--endpoint-reconciler-type=none", "--service-cluster-ip-range=10.96.0.0/24",
		"--tls-cert-file="+p.write("cert.pem", certificate), "--tls-private-key-file="+keyFile,
		"--service-account-issuer=sandbox", "--service-account-key-file="+keyFile, "--service-account-signing-key-file="+keyFile,
		"--token-auth-file="+p.write("tokens.csv", tokens), "--authorization-mode=RBAC",
		"--kubelet-preferred-address-types=InternalIP", "--enable-priority-and-fairness=false",
		// These wait for controllers that the sandbox does not run.
		"--disable-admission-plugins=ServiceAccount,StorageObjectInUseProtection,TaintNodesByCondition")

	p.Clientset, err = kubernetes.NewForConfig(p.Config)
	Must(t, err)
	Eventually(t, "the API server is ready", func() bool {
		if server.Ended() {
			t.Fatalf("kube-apiserver has ended:\n%s", &server.Stderr)
		}
		return p.Clientset.Discovery().RESTClient().Get().AbsPath("/readyz").Do(t.Context()).Error() == nil
	})
	p.Client, err = client.NewWithWatch(p.Config, client.Options{})
	Must(t, err)
	p.Install(t, crds...)
	p.kubelet = newKubelet(t, p)
	return p
}

// Run starts the parts that act on pods, and these further controllers of Kubernetes.
func (p *Plane) Run(more ...string) *Plane {
	shared := []string{"--kubeconfig=" + p.system, "--secure-port=0", "--leader-elect=false", "--kube-api-qps=1000", "--kube-api-burst=1000"}
	controllers := append([]string{"disruption", "deployment", "replicaset", "statefulset", "daemonset", "job", "garbagecollector"}, more...)
	p.serve("kube-controller-manager", append(shared, "--controllers="+strings.Join(controllers, ","), "--pvclaimbinder-sync-period=1s")...)
	p.serve("kube-scheduler", shared...)
	p.kubelet.run(p.owner)
	return p
}

func (p *Plane) write(name string, data []byte) string {
	path := filepath.Join(p.dir, name)
	Must(p.owner, os.WriteFile(path, data, 0o600))
	return path
}

func (p *Plane) serve(program string, args ...string) *Process {
	cmd := exec.Command(Program(p.owner, program), args...)
	cmd.Dir, cmd.Env = p.dir, []string{"HOME=" + p.dir, "GOGC=400"}
	process, err := start(cmd)
	Must(p.owner, err)
	p.servers[program] = process
	p.owner.Cleanup(process.Kill)
	return process
}

// SaveLogs writes the log of each server, and of the controllers that run now, to a file in the folder.
func (p *Plane) SaveLogs(folder string) error {
	errs := []error{
		os.MkdirAll(folder, 0o755),
		os.WriteFile(filepath.Join(folder, "controllers.log"), []byte(p.ControllerLog()), 0o644),
		os.WriteFile(filepath.Join(folder, "stand-ins.log"), []byte(p.standInLog.String()), 0o644),
	}
	for program, process := range p.servers {
		errs = append(errs, os.WriteFile(filepath.Join(folder, program+".log"), []byte(process.Stderr.String()), 0o644))
	}
	return errors.Join(errs...)
}

// WriteKubeconfig returns the path of a new kubeconfig.
func WriteKubeconfig(t T, config *rest.Config) string {
	path := filepath.Join(t.TempDir(), "kubeconfig")
	Must(t, clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters:       map[string]*clientcmdapi.Cluster{"sandbox": {Server: config.Host, CertificateAuthorityData: config.CAData}},
		AuthInfos:      map[string]*clientcmdapi.AuthInfo{"admin": {Token: config.BearerToken, Impersonate: config.Impersonate.UserName}},
		Contexts:       map[string]*clientcmdapi.Context{"sandbox": {Cluster: "sandbox", AuthInfo: "admin"}},
		CurrentContext: "sandbox",
	}, path))
	return path
}
