// Package model holds the plain data of plans, findings, results and events.
// Structs gain fields over time, so build them with field names.
package model

// Ref names one object.
type Ref struct {
	APIGroup  string `json:"apiGroup"`
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
	UID       string `json:"uid,omitempty"`
}

// Path is NAMESPACE/NAME, or NAME for an object without a namespace.
func (r Ref) Path() string {
	if r.Namespace == "" {
		return r.Name
	}
	return r.Namespace + "/" + r.Name
}

// NodeRef names a Node.
func NodeRef(name string) Ref { return Ref{Kind: "Node", Name: name} }

// IsNode is true of a Node.
func (r Ref) IsNode() bool { return r.Kind == "Node" }

// Cluster identifies a cluster. Its name alone never does.
type Cluster struct {
	Server    string `json:"server"`
	InfraID   string `json:"infraID"`
	ClusterID string `json:"clusterID"`
	Platform  string `json:"platform"`
	Region    string `json:"region,omitempty"`
	Version   string `json:"version,omitempty"`
}
