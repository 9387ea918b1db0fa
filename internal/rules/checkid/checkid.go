// Package checkid names the checks whose findings a running operation acts on.
package checkid

// Their IDs.
const (
	APILoadBalancer    = "api-load-balancer"
	ForceUnsafe        = "force-unsafe"
	MasterSuccessor    = "master-successor"
	ScaleDownAmbiguous = "scale-down-ambiguous"
	Unchecked          = "unchecked"
)
