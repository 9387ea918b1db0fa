package record

import (
	"cmp"
	"encoding/json"
	"time"

	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// Claim says which run may change a set or the control plane now.
type Claim struct {
	User     string `json:"user"`
	Computer string `json:"computer"`
	// ID tells two runs of one user apart.
	ID      string    `json:"id"`
	Machine model.Ref `json:"machine"`
	// Expires is by the API server's clock.
	Expires time.Time `json:"expires"`
}

// Encode is the annotation's value.
func (c Claim) Encode() string {
	return encode(c)
}

func (c Claim) String() string {
	who := cmp.Or(c.User, "someone")
	if c.Computer != "" {
		who += " on " + c.Computer
	}
	return who
}

// ClaimIn returns nil where there is no claim. One that cannot be read has expired.
func ClaimIn(annotations map[string]string) *Claim {
	value, claimed := annotations[ClaimKey]
	if !claimed {
		return nil
	}
	claim := &Claim{}
	_ = json.Unmarshal([]byte(value), claim)
	return claim
}

// Claimed is true if an object's annotations show that a run is changing it now.
func Claimed(annotations map[string]string, now time.Time) bool {
	holder := ClaimIn(annotations)
	return holder != nil && now.Before(holder.Expires)
}
