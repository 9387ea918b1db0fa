package main

import (
	"bufio"
	"encoding/json"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"strings"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	clientv3 "go.etcd.io/etcd/client/v3"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer/protobuf"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/controller-runtime/pkg/client"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
	"github.com/kubectl-machine/kubectl-machine/test/standin"
)

// start loads the objects before the controllers run, which would make pods of their own meanwhile.
func (f fleet) start(t sandbox.T) *sandbox.OpenShift {
	c := &sandbox.OpenShift{Cluster: sandbox.Cluster{Plane: sandbox.NewPlane(t, sandbox.OpenShiftCRDs(t)...), T: t}}
	c.Namespaces(sandbox.Namespace, standin.CloudNamespace)
	f.each(func(i int) {
		c.Namespaces(f.namespace(i))
		set := f.replicaSet(i)
		c.Create(set)
		if i%appsPerBudget == 0 {
			c.Create(f.budget(i))
		}
		for replica := range podsPerNode {
			pod := f.pod(i, replica, set)
			c.Create(pod)
			pod.Status = sandbox.RunningStatus(pod)
			sandbox.Must(t, c.Client.Status().Update(t.Context(), pod))
		}
	})
	c = sandbox.NewOpenShift(t, c.Run())
	f.each(func(i int) { c.AddWorkers(worker(i)) })
	return c
}

// write puts the objects in a folder, one file for each application.
func (f fleet) write(t sandbox.T, dir string) string {
	sandbox.Must(t, os.MkdirAll(dir, 0o755))
	f.each(func(i int) {
		file, err := os.Create(filepath.Join(dir, fmt.Sprint(i, ".json")))
		sandbox.Must(t, err)
		defer file.Close()
		out := bufio.NewWriter(file)
		for _, object := range f.objects(i) {
			sandbox.Must(t, json.NewEncoder(out).Encode(object))
		}
		sandbox.Must(t, out.Flush())
	})
	return dir
}

// serve starts an API server without controllers. The objects go straight into its etcd, which takes a tenth of the time.
func (f fleet) serve(t sandbox.T) *sandbox.Plane {
	plane := sandbox.NewPlane(t, sandbox.OpenShiftCRDs(t)...)
	etcd, err := clientv3.New(clientv3.Config{Endpoints: []string{plane.Etcd}})
	sandbox.Must(t, err)
	defer etcd.Close()
	f.each(func(i int) {
		var puts []clientv3.Op
		for _, object := range f.objects(i) {
			puts = append(puts, clientv3.OpPut(storedAt(object), stored(t, object)))
		}
		_, err := etcd.Txn(t.Context()).Then(puts...).Commit()
		sandbox.Must(t, err)
	})
	return plane
}

func storedAt(object client.Object) string {
	kind := object.GetObjectKind().GroupVersionKind()
	folder := strings.ToLower(kind.Kind) + "s"
	if _, isNode := object.(*corev1.Node); isNode {
		folder = "minions"
	} else if kind.Group == machinev1.GroupName {
		folder = path.Join(kind.Group, folder)
	}
	return path.Join("/registry", folder, object.GetNamespace(), object.GetName())
}

func stored(t sandbox.T, object client.Object) string {
	data, err := json.Marshal(object)
	if object.GetObjectKind().GroupVersionKind().Group != machinev1.GroupName {
		data, err = runtime.Encode(protobuf.NewSerializer(scheme.Scheme, scheme.Scheme), object)
	}
	sandbox.Must(t, err)
	return string(data)
}
