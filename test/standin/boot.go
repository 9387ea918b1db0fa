package standin

import (
	"context"
	"errors"
	"time"

	"k8s.io/apimachinery/pkg/types"
)

// These stand for the minutes that a master takes. Its Node stops the removal of a dead member, so even a busy computer must get there first.
const (
	masterBoot           = 4 * time.Second
	masterBootBesideDead = 12 * time.Second
)

// MasterBoot registers the Node of each new master, a while after its instance has started.
type MasterBoot struct {
	Cloud Cloud

	started map[types.UID]time.Time
	booted  map[types.UID]bool
}

// NewMasterBoot knows of no master yet.
func NewMasterBoot(cloud Cloud) *MasterBoot {
	return &MasterBoot{cloud, map[types.UID]time.Time{}, map[types.UID]bool{}}
}

// Sync makes one pass.
func (b *MasterBoot) Sync(ctx context.Context) error {
	masters, err := listMasters(ctx, b.Cloud.Client)
	boot, errNodes := b.bootTime(ctx)
	errs := []error{err, errNodes}
	for _, m := range masters {
		switch {
		case b.booted[m.UID] || m.Status.NodeRef != nil || m.Spec.ProviderID == nil || m.DeletionTimestamp != nil:
		case b.started[m.UID].IsZero():
			b.started[m.UID] = time.Now()
		case time.Since(b.started[m.UID]) > boot:
			b.booted[m.UID] = true
			errs = append(errs, b.Cloud.register(ctx, &m, true))
		}
	}
	return errors.Join(errs...)
}

func (b *MasterBoot) bootTime(ctx context.Context) (time.Duration, error) {
	nodes, err := listMasterNodes(ctx, b.Cloud.Client)
	if err != nil || len(Powered(nodes)) < len(nodes) {
		return masterBootBesideDead, err
	}
	return masterBoot, nil
}
