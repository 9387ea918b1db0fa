// Command mco runs the Machine Config Operator's own node and drain controllers, with their waits cut short.
// It is a module of its own, since they need older Kubernetes libraries than the sandbox.
package main

import (
	"flag"
	"hash/fnv"
	"time"

	configclient "github.com/openshift/client-go/config/clientset/versioned"
	configinformers "github.com/openshift/client-go/config/informers/externalversions"
	"github.com/openshift/machine-config-operator/pkg/controller/drain"
	"github.com/openshift/machine-config-operator/pkg/controller/node"
	"github.com/openshift/machine-config-operator/pkg/generated/clientset/versioned"
	"github.com/openshift/machine-config-operator/pkg/generated/informers/externalversions"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/informers"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/klog/v2"
)

// shards is how many drain controllers share the Nodes. Each has one worker, since its workers share a map without a lock.
const shards = 64

const delay = 100 * time.Millisecond

func main() {
	kubeconfig := flag.String("config", "", "path of the kubeconfig")
	flag.Parse()
	config, err := clientcmd.BuildConfigFromFlags("", *kubeconfig)
	if err != nil {
		klog.Exit(err)
	}
	config.QPS = -1
	kube, own := kubernetes.NewForConfigOrDie(config), versioned.NewForConfigOrDie(config)
	kubeFactory, ownFactory := informers.NewSharedInformerFactory(kube, 0), externalversions.NewSharedInformerFactory(own, 0)
	configFactory := configinformers.NewSharedInformerFactory(configclient.NewForConfigOrDie(config), 0)
	core, configs := kubeFactory.Core().V1(), ownFactory.Machineconfiguration().V1()

	pools := node.NewWithCustomUpdateDelay(configs.ControllerConfigs(), configs.MachineConfigs(), configs.MachineConfigPools(),
		core.Nodes(), core.Pods(), configFactory.Config().V1().Schedulers(), kube, own, delay)
	go pools.Run(4, wait.NeverStop)

	settings := drain.DefaultConfig()
	settings.UpdateDelay, settings.DrainRequeueDelay, settings.DrainHelperTimeout = delay, delay, 3*time.Second
	settings.CordonOrUncordonBackoff.Duration = delay
	for i := range uint32(shards) {
		go drain.New(settings, shard{core.Nodes(), i}, kube, own).Run(1, wait.NeverStop)
	}
	kubeFactory.Start(wait.NeverStop)
	ownFactory.Start(wait.NeverStop)
	configFactory.Start(wait.NeverStop)
	select {}
}

// shard tells its controller of some of the Nodes.
type shard struct {
	coreinformers.NodeInformer
	number uint32
}

func (s shard) Informer() cache.SharedIndexInformer {
	return shardInformer{s.NodeInformer.Informer(), s.number}
}

type shardInformer struct {
	cache.SharedIndexInformer
	number uint32
}

func (s shardInformer) AddEventHandler(handler cache.ResourceEventHandler) (cache.ResourceEventHandlerRegistration, error) {
	isOurs := func(object any) bool {
		n, isNode := object.(*corev1.Node)
		if !isNode {
			return false
		}
		hash := fnv.New32a()
		hash.Write([]byte(n.Name))
		return hash.Sum32()%shards == s.number
	}
	return s.SharedIndexInformer.AddEventHandler(cache.FilteringResourceEventHandler{FilterFunc: isOurs, Handler: handler})
}
