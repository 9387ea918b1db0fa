package kube

import (
	appsv1 "k8s.io/api/apps/v1"
	batchv1 "k8s.io/api/batch/v1"
	certificatesv1 "k8s.io/api/certificates/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	storagev1 "k8s.io/api/storage/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The built-in resources that the plugin reads.
var (
	Nodes        = ResourceOf[corev1.Node]("", "v1", "nodes", "Node")
	Pods         = ResourceOf[corev1.Pod]("", "v1", "pods", "Pod")
	Events       = ResourceOf[corev1.Event]("", "v1", "events", "Event")
	Namespaces   = ResourceOf[corev1.Namespace]("", "v1", "namespaces", "Namespace")
	ConfigMaps   = ResourceOf[corev1.ConfigMap]("", "v1", "configmaps", "ConfigMap")
	Secrets      = ResourceOf[corev1.Secret]("", "v1", "secrets", "Secret")
	Volumes      = ResourceOf[corev1.PersistentVolume]("", "v1", "persistentvolumes", "PersistentVolume")
	Budgets      = ResourceOf[policyv1.PodDisruptionBudget]("policy", "v1", "poddisruptionbudgets", "PodDisruptionBudget")
	Deployments  = ResourceOf[appsv1.Deployment]("apps", "v1", "deployments", "Deployment")
	ReplicaSets  = ResourceOf[appsv1.ReplicaSet]("apps", "v1", "replicasets", "ReplicaSet")
	StatefulSets = ResourceOf[appsv1.StatefulSet]("apps", "v1", "statefulsets", "StatefulSet")
	Certificates = ResourceOf[certificatesv1.CertificateSigningRequest](
		"certificates.k8s.io", "v1", "certificatesigningrequests", "CertificateSigningRequest",
	)
	Jobs     = ResourceOf[batchv1.Job]("batch", "v1", "jobs", "Job")
	Quotas   = ResourceOf[corev1.ResourceQuota]("", "v1", "resourcequotas", "ResourceQuota")
	CSINodes = ResourceOf[storagev1.CSINode]("storage.k8s.io", "v1", "csinodes", "CSINode")
	Leases   = ResourceOf[coordinationv1.Lease]("coordination.k8s.io", "v1", "leases", "Lease")
)

// ResourceOf describes a resource whose objects decode into T.
func ResourceOf[T any, P interface {
	*T
	metav1.Object
}](group, version, name, kind string) Resource {
	return Resource{Group: group, Version: version, Name: name, Kind: kind, New: func() metav1.Object { return P(new(T)) }}
}
