apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker-a
  namespace: openshift-machine-api
  uid: worker-a
  resourceVersion: "1"
  finalizers: [machine.machine.openshift.io]
  labels: {machine.openshift.io/cluster-api-cluster: shop, pool: workers}
  ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: workers, uid: workers, controller: true}]
spec:
  providerID: aws:///us-east-2a/i-0a
  providerSpec: {value: {kind: AWSMachineProviderConfig, instanceType: m6i.xlarge, placement: {region: us-east-2, availabilityZone: us-east-2a}}}
status: {phase: Running, nodeRef: {name: node-a}}
---
apiVersion: v1
kind: Node
metadata: {name: node-a, uid: node-a}
spec: {providerID: "aws:///us-east-2a/i-0a"}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker-b
  namespace: openshift-machine-api
  uid: worker-b
  resourceVersion: "1"
  finalizers: [machine.machine.openshift.io]
  labels: {machine.openshift.io/cluster-api-cluster: shop, pool: workers}
  ownerReferences: [{apiVersion: machine.openshift.io/v1beta1, kind: MachineSet, name: workers, uid: workers, controller: true}]
spec:
  providerID: aws:///us-east-2b/i-0b
  providerSpec: {value: {kind: AWSMachineProviderConfig, instanceType: m6i.xlarge, placement: {region: us-east-2, availabilityZone: us-east-2b}}}
status: {phase: Running, nodeRef: {name: node-b}}
---
apiVersion: v1
kind: Node
metadata: {name: node-b, uid: node-b}
spec: {unschedulable: true, providerID: "aws:///us-east-2b/i-0b"}
status: {conditions: [{type: Ready, status: "True"}]}
---
apiVersion: machine.openshift.io/v1beta1
kind: Machine
metadata:
  name: worker-c
  namespace: openshift-machine-api
  uid: worker-c
  resourceVersion: "1"
  finalizers: [machine.machine.openshift.io]
  labels: {machine.openshift.io/cluster-api-cluster: shop, pool: none}
spec:
  providerID: aws:///us-east-2a/i-0c
  providerSpec: {value: {kind: AWSMachineProviderConfig, instanceType: m6i.xlarge, placement: {region: us-east-2, availabilityZone: us-east-2a}}}
status: {phase: Failed, nodeRef: {name: node-c}}
---
apiVersion: v1
kind: Node
metadata: {name: node-c, uid: node-c}
spec: {providerID: "aws:///us-east-2a/i-0c"}
status: {conditions: [{type: Ready, status: "True"}]}
