# The least that the plugin needs on OpenShift. See rbac.md.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machine-doctor}
rules:
- {apiGroups: [""], resources: [nodes, pods, persistentvolumes, namespaces, events, resourcequotas], verbs: [list]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [list]}
- {apiGroups: [quota.openshift.io], resources: [clusterresourcequotas], verbs: [list]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools, machineconfignodes], verbs: [list]}
- {apiGroups: [apps], resources: [deployments, replicasets, statefulsets], verbs: [list]}
- {apiGroups: [batch], resources: [jobs], verbs: [list]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [list]}
- {apiGroups: [config.openshift.io], resources: [infrastructures, clusterversions], verbs: [list]}
- {apiGroups: [operator.openshift.io], resources: [etcds, machineconfigurations], verbs: [list]}
- {apiGroups: [cloudcredential.openshift.io], resources: [credentialsrequests], verbs: [list]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [list]}
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [list]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [etcd-endpoints], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubectl-machine-doctor, namespace: openshift-machine-api}
rules:
- {apiGroups: [machine.openshift.io], resources: [machines, machinesets, machinehealthchecks, controlplanemachinesets], verbs: [list]}
- {apiGroups: [""], resources: [configmaps], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machine-delete}
rules:
- {apiGroups: [""], resources: [nodes], verbs: [get, watch, patch]}
# Only for --move-first.
- {apiGroups: [apps], resources: [deployments], verbs: [get, watch, patch]}
- {apiGroups: [""], resources: [pods, persistentvolumes, namespaces, resourcequotas], verbs: [watch]}
- {apiGroups: [storage.k8s.io], resources: [csinodes], verbs: [watch]}
- {apiGroups: [quota.openshift.io], resources: [clusterresourcequotas], verbs: [watch]}
- {apiGroups: [machineconfiguration.openshift.io], resources: [machineconfigpools], verbs: [watch]}
- {apiGroups: [apps], resources: [replicasets, statefulsets], verbs: [watch]}
- {apiGroups: [batch], resources: [jobs], verbs: [watch]}
- {apiGroups: [policy], resources: [poddisruptionbudgets], verbs: [watch]}
- {apiGroups: [config.openshift.io], resources: [infrastructures, clusterversions], verbs: [watch]}
- {apiGroups: [operator.openshift.io], resources: [etcds], verbs: [watch]}
- {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations, mutatingwebhookconfigurations], verbs: [watch]}
- {apiGroups: [kubevirt.io], resources: [virtualmachineinstances], verbs: [watch]}
- {apiGroups: [certificates.k8s.io], resources: [certificatesigningrequests], verbs: [watch]}
- {apiGroups: [""], resources: [configmaps], resourceNames: [etcd-endpoints], verbs: [watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubectl-machine-delete, namespace: openshift-machine-api}
rules:
- {apiGroups: [machine.openshift.io], resources: [machines], verbs: [get, watch, delete, patch]}
# Only to replace a master without a ControlPlaneMachineSet.
- {apiGroups: [machine.openshift.io], resources: [machines], verbs: [create]}
- {apiGroups: [machine.openshift.io], resources: [machinesets], verbs: [get, watch, patch]}
- {apiGroups: [machine.openshift.io], resources: [machinehealthchecks, controlplanemachinesets], verbs: [watch]}
- {apiGroups: [""], resources: [events], verbs: [watch, create]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, patch, delete]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [watch]}
- {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [watch]}
