package sandbox

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"os/exec"
	"slices"
	"sync"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/config"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
	"sigs.k8s.io/controller-runtime/pkg/reconcile"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// Annotations on a pod that the kubelet obeys.
const (
	// Crashes keeps the pod in CrashLoopBackOff.
	Crashes = "sandbox.test/crashes"
	// StopsAfter is how long the pod takes to shut down.
	StopsAfter = "sandbox.test/stops-after"
)

// controllersImage is the one image that really runs: as the program test/cmd/controllers.
const controllersImage = "controllers"

const bootTime = 500 * time.Millisecond

// kubelet stands in for every node's: it starts and stops pods, and serves their logs and ports.
type kubelet struct {
	plane   *Plane
	port    int32
	program string

	mu        sync.Mutex
	suspended bool
	processes map[types.NamespacedName]*Process
	stopping  map[types.UID]time.Time
	// etcd is what the ports of etcd's pods lead to; nil on a plane without one.
	etcd *Etcd
}

func newKubelet(t T, plane *Plane) *kubelet {
	k := &kubelet{plane: plane, program: Program(t, controllersImage), processes: map[types.NamespacedName]*Process{}, stopping: map[types.UID]time.Time{}}
	mux := http.NewServeMux()
	mux.HandleFunc("/containerLogs/{namespace}/{pod}/{container}", k.serveLog)
	mux.HandleFunc("/portForward/{namespace}/{pod}", k.forwardPort)
	logs := httptest.NewTLSServer(mux)
	k.port = int32(logs.Listener.Addr().(*net.TCPAddr).Port)
	t.Cleanup(func() {
		k.suspend(true)
		logs.CloseClientConnections()
		logs.Listener.Close()
	})
	return k
}

func (k *kubelet) run(t T) {
	mgr, err := ctrl.NewManager(k.plane.Config, ctrl.Options{
		Metrics: server.Options{BindAddress: "0"}, Controller: config.Controller{SkipNameValidation: new(true), MaxConcurrentReconciles: 4},
	})
	Must(t, err)
	cached := mgr.GetClient()
	Must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.Node{}).Complete(reconcile.AsReconciler(cached, nodeBooter{cached})))
	Must(t, ctrl.NewControllerManagedBy(mgr).For(&corev1.Pod{}).Complete(reconcile.Func(func(ctx context.Context, request reconcile.Request) (reconcile.Result, error) {
		again, err := k.syncPod(ctx, cached, request.NamespacedName)
		return reconcile.Result{RequeueAfter: again}, client.IgnoreNotFound(err)
	})))
	ctx, stop := context.WithCancel(context.Background())
	t.Cleanup(stop)
	go mgr.Start(ctx) //nolint:errcheck // a failure shows as pods that never start
}

type nodeBooter struct{ client.Client }

func (b nodeBooter) Reconcile(ctx context.Context, node *corev1.Node) (reconcile.Result, error) {
	if node.Annotations[standin.Booting] == "" {
		return reconcile.Result{}, nil
	}
	if left := time.Until(node.CreationTimestamp.Add(time.Second + bootTime)); left > 0 { // timestamps are rounded down
		return reconcile.Result{RequeueAfter: left}, nil
	}
	if hold := standin.BootHold(); b.Get(ctx, client.ObjectKeyFromObject(hold), hold) == nil {
		return reconcile.Result{RequeueAfter: bootTime}, nil
	}
	delete(node.Annotations, standin.Booting)
	node.Status.Conditions[0].Status = corev1.ConditionTrue
	return reconcile.Result{}, client.IgnoreNotFound(b.Status().Update(ctx, node))
}

// syncPod returns how soon to look at the pod again, if at all.
func (k *kubelet) syncPod(ctx context.Context, cached client.Client, name types.NamespacedName) (time.Duration, error) {
	var pod corev1.Pod
	err := cached.Get(ctx, name, &pod)
	if err != nil || pod.DeletionTimestamp != nil {
		k.stopProcess(name)
	}
	switch {
	case err != nil || pod.Spec.NodeName == "" || pod.DeletionTimestamp == nil && pod.Status.Phase != corev1.PodPending:
		return 0, err
	case pod.Labels[standin.StaticPod] != "":
		return 0, nil
	case !nodeReady(ctx, cached, pod.Spec.NodeName):
		return 200 * time.Millisecond, nil
	case pod.DeletionTimestamp != nil:
		if left := k.timeToStop(&pod); left > 0 {
			return left, nil
		}
		// The Job controller may wait for the phase, in which a kubelet leaves each pod that it has stopped.
		if slices.Contains(pod.Finalizers, batchv1.JobTrackingFinalizer) && pod.Status.Phase == corev1.PodRunning {
			pod.Status.Phase, pod.Status.ContainerStatuses = corev1.PodFailed, nil
			return 0, cached.Status().Update(ctx, &pod)
		}
		return 0, cached.Delete(ctx, &pod, client.GracePeriodSeconds(0), client.Preconditions{UID: &pod.UID})
	}
	if err := k.startProcess(name, pod.Spec.Containers[0]); err != nil {
		return 0, err
	}
	pod.Status = RunningStatus(&pod)
	return 0, cached.Status().Update(ctx, &pod)
}

func nodeReady(ctx context.Context, cached client.Client, name string) bool {
	var node corev1.Node
	return cached.Get(ctx, client.ObjectKey{Name: name}, &node) == nil && standin.NodeReady(&node)
}

// RunningStatus is the status of a pod that has started.
func RunningStatus(pod *corev1.Pod) corev1.PodStatus {
	ready, state := corev1.ConditionTrue, corev1.ContainerState{Running: &corev1.ContainerStateRunning{StartedAt: metav1.Now()}}
	if pod.Annotations[Crashes] != "" {
		ready, state = corev1.ConditionFalse, corev1.ContainerState{Waiting: &corev1.ContainerStateWaiting{Reason: "CrashLoopBackOff"}}
	}
	status := *pod.Status.DeepCopy()
	status.Phase = corev1.PodRunning
	status.Conditions = append(status.Conditions, corev1.PodCondition{Type: corev1.PodReady, Status: ready, LastTransitionTime: metav1.Now()})
	for _, c := range pod.Spec.Containers {
		status.ContainerStatuses = append(status.ContainerStatuses, corev1.ContainerStatus{Name: c.Name, Image: c.Image, Ready: state.Running != nil, State: state})
	}
	return status
}

func (k *kubelet) timeToStop(pod *corev1.Pod) time.Duration {
	delay, err := time.ParseDuration(pod.Annotations[StopsAfter])
	if err != nil {
		return 0
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.stopping[pod.UID].IsZero() {
		k.stopping[pod.UID] = time.Now().Add(delay)
	}
	return time.Until(k.stopping[pod.UID])
}

func (k *kubelet) startProcess(pod types.NamespacedName, container corev1.Container) error {
	k.mu.Lock()
	defer k.mu.Unlock()
	if container.Image != controllersImage || k.suspended || k.processes[pod] != nil {
		return nil
	}
	cmd := exec.Command(k.program, slices.Concat(container.Args, []string{"-v=3", "-pod=" + pod.Name, fmt.Sprint("-kubelet-port=", k.port)})...)
	cmd.Env = []string{"KUBECONFIG=" + k.plane.controllers, "GOGC=400"}
	process, err := start(cmd)
	if err == nil {
		k.processes[pod] = process
	}
	return err
}

func (k *kubelet) stopProcess(pod types.NamespacedName) {
	k.mu.Lock()
	defer k.mu.Unlock()
	if process := k.processes[pod]; process != nil {
		process.Kill()
		delete(k.processes, pod)
	}
}

// suspend kills every pod's process, and starts none until it is called with false.
func (k *kubelet) suspend(suspended bool) {
	k.mu.Lock()
	defer k.mu.Unlock()
	k.suspended = suspended
	for _, process := range k.processes {
		process.Kill()
	}
	clear(k.processes)
}
