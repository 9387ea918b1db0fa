package vsphere

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/vmware/govmomi/find"
	"github.com/vmware/govmomi/vim25"

	"github.com/kubectl-machine/kubectl-machine/internal/cloud"
	"github.com/kubectl-machine/kubectl-machine/internal/text"
	"github.com/kubectl-machine/kubectl-machine/pkg/model"
)

// instanceUUID is the key in the scope of an instance whose VSphereVM was read.
const instanceUUID = "instanceUUID"

// place is where a VM is. What is not known is empty.
type place struct{ server, datacenter, folder string }

func placeIn(scope map[string]string) place {
	return place{scope["server"], scope["datacenter"], scope["folder"]}
}

// placeOf is false where a failure domain of Cluster API may have put the VM anywhere, and no other VM shows where.
func (v *vCenter) placeOf(record model.Record) (place, bool) {
	if !v.owner.OnClusterAPI() || record.Zone == "" || record.Lookup.Scope[instanceUUID] != "" {
		return placeIn(record.Lookup.Scope), true
	}
	for _, sibling := range v.owner.Instances {
		if sibling.Zone == record.Zone && sibling.Lookup.Scope[instanceUUID] != "" {
			return placeIn(sibling.Lookup.Scope), true
		}
	}
	return place{}, false
}

func (v *vCenter) Outside(record model.Record) string {
	at, known := v.placeOf(record)
	servers := v.owner.Scope("server")
	isOurs := func(server string) bool { return len(servers) == 0 || cloud.HasFold(servers, server) }
	switch {
	case at.server != "" && !isOurs(at.server):
		return fmt.Sprintf("the record is for vCenter %s, but this cluster is in %s", at.server, text.List(servers))
	case at.server != "" && !strings.EqualFold(at.server, v.server()):
		return fmt.Sprintf("the record is for vCenter %s, but GOVC_URL names %s", at.server, v.server())
	case !isOurs(v.server()):
		return fmt.Sprintf("GOVC_URL names %s, but this cluster is in %s", v.server(), text.List(servers))
	case known && at.server == "" && len(servers) > 1:
		return "the record does not say in which of the cluster's vCenters to look"
	}
	return ""
}

// seesPlaceOf is for a VM that was not found: vCenter leaves out, without an error, what a user has no right to.
func (v *vCenter) seesPlaceOf(ctx context.Context, record model.Record) error {
	at, known := v.placeOf(record)
	if !known {
		return cloud.Unseen("nothing shows in which vCenter failure domain " + record.Zone + " is")
	}
	if at.datacenter == "" { // as in a scan's record
		return v.seesAllPlaces(ctx)
	}
	return v.sees(ctx, at)
}

func (v *vCenter) seesAllPlaces(ctx context.Context) error {
	var seen []place
	for _, instance := range slices.Concat(v.owner.Instances, v.owner.Places) {
		at := placeIn(instance.Lookup.Scope)
		if !strings.EqualFold(at.server, v.server()) || slices.Contains(seen, at) {
			continue
		}
		if err := v.sees(ctx, at); err != nil {
			return err
		}
		seen = append(seen, at)
	}
	return nil
}

func (v *vCenter) sees(ctx context.Context, at place) error {
	if at.datacenter == "" {
		return nil
	}
	return v.ask(ctx, "find a folder", func(client *vim25.Client) error {
		finder := find.NewFinder(client, false)
		datacenter, err := finder.Datacenter(ctx, at.datacenter)
		if err == nil && at.folder != "" {
			_, err = finder.SetDatacenter(datacenter).FolderList(ctx, at.folder)
		}
		if isUnlisted(err) {
			return cloud.Unseen("vCenter does not show these credentials all of the cluster's places: " + err.Error())
		}
		return err
	})
}

// isUnlisted is true where the Finder has found nothing.
func isUnlisted(err error) bool { return errors.As(err, new(*find.NotFoundError)) }
