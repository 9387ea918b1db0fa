package kube

import (
	"errors"
	"testing"

	"k8s.io/apimachinery/pkg/api/equality"
	"sigs.k8s.io/yaml"
)

func TestTrimKeepsOnlyWhatChecksRead(t *testing.T) {
	for name, c := range map[string]struct {
		resource    Resource
		whole, kept string
	}{
		"a pod's secrets": {
			Pods,
			`{metadata: {annotations: {secret: x, kubevirt.io/domain: vm}}, spec: {nodeName: node, imagePullSecrets: [{name: x}],
			  containers: [{name: c, env: [{name: X}], args: [--token=x, --namespace=ns], ports: [{containerPort: 1}, {hostPort: 2}]}],
			  initContainers: [{name: i, command: [x], resources: {requests: {cpu: 1}, limits: {cpu: 2}}}],
			  volumes: [{secret: {secretName: x}}, {emptyDir: {}}, {persistentVolumeClaim: {claimName: data}}]}}`,
			`{metadata: {annotations: {kubevirt.io/domain: vm}}, spec: {nodeName: node,
			  containers: [{name: c, args: [--namespace=ns], ports: [{hostPort: 2}]}],
			  initContainers: [{name: i, resources: {requests: {cpu: 1}, limits: {cpu: 2}}}],
			  volumes: [{emptyDir: {}}, {persistentVolumeClaim: {claimName: data}}]}}`,
		},
		"a pod's status": {
			Pods,
			`status: {phase: Running, podIP: x, conditions: [{type: Ready}, {type: Initialized}], initContainerStatuses: [{ready: true}],
			  containerStatuses: [{name: c, image: x, state: {waiting: {reason: CrashLoopBackOff}}}]}`,
			`status: {phase: Running, conditions: [{type: Ready}], containerStatuses: [{name: c, state: {waiting: {reason: CrashLoopBackOff}}}]}`,
		},
		"a Deployment": {
			Deployments,
			`{metadata: {annotations: {secret: x}}, spec: {replicas: 2,
			  template: {metadata: {annotations: {secret: x, a.io/restartedAt: now}}, spec: {nodeName: node, containers: [{name: c}]}}}}`,
			`spec: {replicas: 2, template: {metadata: {annotations: {a.io/restartedAt: now}}, spec: {nodeName: node}}}`,
		},
		"field managers": {
			Nodes,
			`{status: {images: [{names: [x]}]}, metadata: {managedFields: [{manager: kubectl, fieldsV1: {"f:replicas": {}}},
			  {manager: argocd-controller, fieldsV1: {"f:replicas": {}}}, {manager: helm-controller, fieldsV1: {"f:labels": {}}}]}}`,
			`metadata: {managedFields: [{manager: argocd-controller, fieldsV1: {"f:replicas": {}}}]}`,
		},
	} {
		got, want := c.resource.New(), c.resource.New()
		if err := errors.Join(yaml.UnmarshalStrict([]byte(c.whole), got), yaml.UnmarshalStrict([]byte(c.kept), want)); err != nil {
			t.Fatal(name, err)
		}
		if !equality.Semantic.DeepEqual(trim(got), want) {
			t.Errorf("%s: got %v", name, got)
		}
	}
}
