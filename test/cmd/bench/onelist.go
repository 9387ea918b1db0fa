package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"

	machinev1 "github.com/openshift/api/machine/v1beta1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"sigs.k8s.io/yaml"

	"github.com/kubectl-machine/kubectl-machine/test/sandbox"
)

const listedPods = 40_000

// oneList sets the time of reading one large List beside jq's, and its peak memory beside the size of the file.
func oneList(session *sandbox.Session) {
	b := bench{shell: sandbox.NewShell(session, "")}
	pods := servedPods(session)
	for _, format := range []string{"json", "yaml"} {
		path := filepath.Join(session.TempDir(), "pods."+format)
		title := fmt.Sprintf("%d pods in one List, %.0f MiB of %s", listedPods, writeList(session, path, pods), format)
		doctor := always("kubectl-machine doctor --fail-on never -f " + path)
		if format == "json" {
			b.compare(title, rounds, doctor, always("jq .items|length "+path))
		} else {
			b.compare(title, 1, doctor)
		}
	}
}

// servedPods have the defaults and the status that those of a real List have.
func servedPods(t sandbox.T) (pods []corev1.Pod) {
	c, f := sandbox.Cluster{Plane: sandbox.NewPlane(t), T: t}, fleet(workers)
	for app := range appsPerSpread {
		c.Namespaces(f.namespace(app))
		for replica := range podsPerNode {
			pod := f.pod(app, replica, f.replicaSet(app))
			c.Create(pod)
			pod.Status = sandbox.RunningStatus(pod)
			pods = append(pods, *pod)
		}
	}
	return pods
}

// writeList lays the file out as kubectl does, and returns its size in mebibytes.
func writeList(t sandbox.T, path string, samples []corev1.Pod) float64 {
	machine := sandbox.NewMachine(worker(0))
	machine.SetGroupVersionKind(machinev1.GroupVersion.WithKind("Machine"))
	list := corev1.List{TypeMeta: metav1.TypeMeta{APIVersion: "v1", Kind: "List"}, Items: []runtime.RawExtension{{Object: machine}}}
	for i := range listedPods {
		pod := samples[i%len(samples)]
		pod.TypeMeta, pod.ManagedFields = metav1.TypeMeta{APIVersion: "v1", Kind: "Pod"}, nil
		pod.Name = fmt.Sprint(pod.Name, "-", i)
		list.Items = append(list.Items, runtime.RawExtension{Object: &pod})
	}
	data, err := json.MarshalIndent(list, "", "    ")
	if err == nil && filepath.Ext(path) == ".yaml" {
		data, err = yaml.JSONToYAML(data)
	}
	sandbox.Must(t, err)
	sandbox.Must(t, os.WriteFile(path, data, 0o600))
	return float64(len(data)) / (1 << 20)
}
