package main

import (
	"context"
	"errors"
	"sigs.k8s.io/cluster-api/feature"
	"sigs.k8s.io/cluster-api/webhooks"
	"time"

	"go.uber.org/zap"
	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	"sigs.k8s.io/cluster-api/api/core/v1beta2/index"
	"sigs.k8s.io/cluster-api/controllers"
	"sigs.k8s.io/cluster-api/controllers/clustercache"
	kubeadmcontrollers "sigs.k8s.io/cluster-api/controlplane/kubeadm/controllers"
	ctrl "sigs.k8s.io/controller-runtime"
	"sigs.k8s.io/controller-runtime/pkg/client"
	"sigs.k8s.io/controller-runtime/pkg/controller"
	"sigs.k8s.io/controller-runtime/pkg/manager"

	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

func setUpClusterAPI(ctx context.Context, mgr manager.Manager, direct client.Client) error {
	if err := feature.MutableGates.SetFromMap(map[string]bool{string(feature.ClusterTopology): *pools != ""}); err != nil {
		return err
	}
	if err := index.AddDefaultIndexes(ctx, mgr); err != nil {
		return err
	}
	workloads, err := clustercache.SetupWithManager(ctx, mgr, clustercache.Options{
		SecretClient: direct,
		Cache:        clustercache.CacheOptions{Indexes: []clustercache.CacheOptionsIndex{clustercache.NodeProviderIDIndex}},
		Client: clustercache.ClientOptions{
			UserAgent: "sandbox", QPS: 200, Burst: 200,
			Cache: clustercache.ClientCacheOptions{DisableFor: []client.Object{
				&corev1.Pod{}, &corev1.ConfigMap{}, &appsv1.DaemonSet{},
				&corev1.PersistentVolume{}, &corev1.PersistentVolumeClaim{}, &storagev1.VolumeAttachment{},
			}},
		},
	}, controller.Options{})
	if err != nil {
		return err
	}
	if *pools != "" {
		if err := setUpPools(ctx, mgr, direct, workloads); err != nil {
			return err
		}
	}
	if *kubeadm {
		if err := setUpKubeadm(ctx, mgr, direct, workloads); err != nil {
			return err
		}
	}
	provider := standin.InfraProvider{Client: direct, Workload: workloads.GetClient}
	machines := &controllers.MachineReconciler{Client: mgr.GetClient(), APIReader: direct, ClusterCache: workloads, RemoteConditionsGracePeriod: 5 * time.Minute}
	return errors.Join(
		machines.SetupWithManager(ctx, mgr, controller.Options{MaxConcurrentReconciles: 4}),
		ctrl.NewControllerManagedBy(mgr).For(standin.InfraMachine("", "")).Complete(provider),
		ctrl.NewControllerManagedBy(mgr).For(standin.Address(standin.BootstrapKind, "", "")).Complete(standin.BootstrapProvider{Client: direct}),
		holdLease(mgr, direct, "capi-system", "controller-leader-election-capi"),
	)
}

func setUpKubeadm(ctx context.Context, mgr manager.Manager, direct client.Client, workloads clustercache.ClusterCache) error {
	planes := &kubeadmcontrollers.KubeadmControlPlaneReconciler{
		Client: mgr.GetClient(), SecretCachingClient: direct, ClusterCache: workloads,
		EtcdDialTimeout: 5 * time.Second, EtcdCallTimeout: 15 * time.Second, EtcdLogger: zap.NewNop(), RemoteConditionsGracePeriod: 5 * time.Minute,
	}
	return planes.SetupWithManager(ctx, mgr, controller.Options{})
}

func setUpPools(ctx context.Context, mgr manager.Manager, direct client.Client, workloads clustercache.ClusterCache) error {
	cached, options := mgr.GetClient(), controller.Options{}
	err := errors.Join(
		(&controllers.MachineSetReconciler{Client: cached, APIReader: direct, ClusterCache: workloads}).SetupWithManager(ctx, mgr, options),
		(&controllers.MachineDeploymentReconciler{Client: cached, APIReader: direct}).SetupWithManager(ctx, mgr, options),
		(&controllers.ClusterClassReconciler{Client: cached}).SetupWithManager(ctx, mgr, options),
		(&controllers.ClusterTopologyReconciler{Client: cached, APIReader: direct, ClusterCache: workloads}).SetupWithManager(ctx, mgr, options),
		(&webhooks.Cluster{Client: direct, ClusterCacheReader: workloads}).SetupWebhookWithManager(mgr),
		(&webhooks.ClusterClass{Client: cached}).SetupWebhookWithManager(mgr),
		(&webhooks.Machine{}).SetupWebhookWithManager(mgr),
		(&webhooks.MachineSet{}).SetupWebhookWithManager(mgr),
		(&webhooks.MachineDeployment{}).SetupWebhookWithManager(mgr),
		every(mgr, 100*time.Millisecond, standin.HyperShift{Client: cached}.Sync),
	)
	if err != nil {
		return err
	}
	return serveManifest(ctx, direct, *pools, mgr.GetWebhookServer().WebhookMux())
}
