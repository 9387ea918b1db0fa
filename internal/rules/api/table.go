package api

import clusterv1 "sigs.k8s.io/cluster-api/api/core/v1beta2"

var table = []Traits{OpenShift, ClusterAPI, Legacy}

// OpenShift is the Machine API.
var OpenShift = Traits{
	Group:     "machine.openshift.io",
	Version:   "v1beta1",
	CLI:       "oc",
	Providers: OpenShiftProviders,
	Proof:     ControllerLog,

	LabelPrefix:         "machine.openshift.io/cluster-api-",
	Finalizer:           "machine.machine.openshift.io",
	SkipDrainAnnotation: "machine.openshift.io/exclude-node-draining",
	// Controllers before 4.12 know only the second.
	DeleteAnnotations: []string{"machine.openshift.io/delete-machine", "machine.openshift.io/cluster-api-delete-machine"},
	NodeAnnotation:    "machine.openshift.io/machine",

	SkipDrainSkipsHooks:   true,
	SerialDrains:          true,
	UnhealthyTies:         true,
	RemediationStrategies: true,
	OwnCluster:            true,
	ListsVoters:           true,
	CopiesMasters:         true,
	MayDetachDisks:        true,
}

// ClusterAPI is at its latest version.
var ClusterAPI = Traits{
	Group:     "cluster.x-k8s.io",
	Version:   "v1beta2",
	CLI:       "kubectl",
	Providers: ClusterAPIProviders,
	Proof:     InfraMachineCondition,

	Finalizer:                  clusterv1.MachineFinalizer,
	SkipDrainAnnotation:        clusterv1.ExcludeNodeDrainingAnnotation,
	SkipVolumeWaitAnnotation:   clusterv1.ExcludeWaitForNodeVolumeDetachAnnotation,
	LateHookAnnotation:         clusterv1.PreTerminateDeleteHookAnnotationPrefix + "/keep-instance",
	DeleteAnnotations:          []string{clusterv1.DeleteMachineAnnotation},
	HeedsEmptyDeleteAnnotation: true,
	NodeAnnotation:             clusterv1.MachineAnnotation,
	NodeNamespaceAnnotation:    clusterv1.ClusterNamespaceAnnotation,

	MayLeaveNode:          true,
	FindsByProviderID:     true,
	ReplacesAfterDeletion: true,
	NodesResembleSiblings: true,
}

// Legacy is the Machine API's forerunner.
var Legacy = Traits{
	Group:     "cluster.k8s.io",
	Version:   "v1alpha1",
	CLI:       "oc",
	Providers: OpenShiftProviders,
	Proof:     ControllerLog,

	LabelPrefix:         "sigs.k8s.io/cluster-api-",
	Finalizer:           "machine.cluster.k8s.io",
	SkipDrainAnnotation: OpenShift.SkipDrainAnnotation,
	NodeAnnotation:      OpenShift.NodeAnnotation,

	SkipDrainSkipsHooks:   true,
	SerialDrains:          true,
	UnhealthyTies:         true,
	ManualScaling:         "Change the replicas of its MachineSet by hand; this API lets nobody choose which Machine goes.",
	RemediationStrategies: true,
	OwnCluster:            true,
	ListsVoters:           true,
}
