# The least that the plugin needs in a Cluster API management cluster. See rbac.md.
# Change the namespace to that of the Machines, and narrow "*" to the providers' own resources if you like.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machine-doctor}
rules:
- {apiGroups: [""], resources: [pods, nodes], verbs: [list]}
- {apiGroups: [""], resources: [pods/log], verbs: [get]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [list]}
- {apiGroups: [hypershift.openshift.io], resources: [nodepools], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubectl-machine-doctor, namespace: default}
rules:
- {apiGroups: [cluster.x-k8s.io], resources: [machines, machinesets, machinedeployments, clusters, machinedrainrules, machinehealthchecks], verbs: [list]}
- {apiGroups: [infrastructure.cluster.x-k8s.io, bootstrap.cluster.x-k8s.io, ipam.cluster.x-k8s.io], resources: ["*"], verbs: [list]}
# Add the group of any other provider, such as rke-machine.cattle.io.
- {apiGroups: [controlplane.cluster.x-k8s.io, etcdcluster.cluster.x-k8s.io], resources: ["*"], verbs: [list]}
- {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [list]}
- {apiGroups: [""], resources: [events, configmaps], verbs: [list]}
# Not needed with --workload-kubeconfig. Otherwise limit it with resourceNames to <cluster>-kubeconfig.
- {apiGroups: [""], resources: [secrets], verbs: [get]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: kubectl-machine-delete}
rules:
- {apiGroups: [""], resources: [pods, nodes], verbs: [watch]}
- {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [watch]}
- {apiGroups: [hypershift.openshift.io], resources: [nodepools], verbs: [get, watch, patch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: kubectl-machine-delete, namespace: default}
rules:
- {apiGroups: [cluster.x-k8s.io], resources: [machines], verbs: [get, watch, delete, patch]}
- {apiGroups: [cluster.x-k8s.io], resources: [machinesets, machinedeployments, clusters], verbs: [get, watch, patch]}
- {apiGroups: [cluster.x-k8s.io], resources: [machinedrainrules, machinehealthchecks], verbs: [watch]}
- {apiGroups: [infrastructure.cluster.x-k8s.io], resources: ["*"], verbs: [get, watch, delete, patch]}
- {apiGroups: [controlplane.cluster.x-k8s.io, etcdcluster.cluster.x-k8s.io], resources: ["*"], verbs: [watch]}
- {apiGroups: [metal3.io], resources: [baremetalhosts], verbs: [watch]}
- {apiGroups: [""], resources: [events], verbs: [watch, create]}
- {apiGroups: [""], resources: [configmaps], verbs: [create, patch, delete]}
