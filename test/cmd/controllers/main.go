// Command controllers runs upstream's Machine controllers. The sandbox's kubelet starts it for the controller's pod.
package main

import (
	"context"
	"flag"
	"fmt"
	ctrlwebhook "sigs.k8s.io/controller-runtime/pkg/webhook"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/manager"
	"sigs.k8s.io/controller-runtime/pkg/metrics/server"
)

var (
	pod         = flag.String("pod", "", "name of the pod that this process stands for")
	kubeletPort = flag.Int("kubelet-port", 0, "port of the stand-in kubelet")
	clusterAPI  = flag.Bool("cluster-api", false, "run Cluster API's controller instead of OpenShift's")
	webhook     = flag.Bool("webhook", false, "also run OpenShift's validating webhook")
	defaults    = flag.Bool("defaults", false, "run OpenShift's mutating webhook instead")
	kubeadm     = flag.Bool("kubeadm", false, "also run the KubeadmControlPlane controller")
	pools       = flag.String("pools", "", "also run Cluster API's controllers of sets, deployments and topologies, and the webhooks in this manifest")
)

func main() {
	klog.InitFlags(nil)
	flag.Parse()
	ctrl.SetLogger(klog.Background())
	if err := run(context.Background()); err != nil {
		klog.Exit(err)
	}
}

func run(ctx context.Context) error {
	config := ctrl.GetConfigOrDie()
	config.QPS = -1
	options := manager.Options{Metrics: server.Options{BindAddress: "0"}, WebhookServer: handlers{ctrlwebhook.NewServer(ctrlwebhook.Options{})}}
	if *kubeadm { // it watches neither static pods nor etcd, and by default looks every 10 minutes
		options.Cache.SyncPeriod = new(2 * time.Second)
	}
	mgr, err := manager.New(config, options)
	if err != nil {
		return err
	}
	direct, err := client.New(config, client.Options{})
	if err != nil {
		return err
	}
	setUp := setUpOpenShift
	if *clusterAPI {
		setUp = setUpClusterAPI
	}
	if err := setUp(ctx, mgr, direct); err != nil {
		return err
	}
	return mgr.Start(ctx)
}

// every repeats a step once the caches are filled.
func every(mgr manager.Manager, period time.Duration, step func(context.Context) error) error {
	return mgr.Add(manager.RunnableFunc(func(ctx context.Context) error {
		wait.UntilWithContext(ctx, func(ctx context.Context) {
			if err := step(ctx); err != nil {
				klog.Info(err)
			}
		}, period)
		return nil
	}))
}

// holdLease takes the lease without waiting out its last holder, whom the kubelet has already killed.
func holdLease(mgr manager.Manager, direct client.Client, namespace, name string) error {
	holder := fmt.Sprintf("%s_%s", *pod, uuid.NewUUID())
	return every(mgr, 20*time.Second, func(ctx context.Context) error {
		lease := &coordinationv1.Lease{ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}}
		_, err := ctrl.CreateOrUpdate(ctx, direct, lease, func() error {
			lease.Spec = coordinationv1.LeaseSpec{HolderIdentity: &holder, LeaseDurationSeconds: new(int32(120)), RenewTime: new(metav1.NowMicro())}
			return nil
		})
		return err
	})
}
