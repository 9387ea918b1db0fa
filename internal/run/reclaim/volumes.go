package reclaim

import (
	"cmp"
	"context"
	"strings"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/kubectl-machine/kubectl-machine/internal/kube"
	"github.com/kubectl-machine/kubectl-machine/internal/progress/ending"
)

// requireNoVolumes refuses if any disk that would be deleted backs one of the cluster's PersistentVolumes.
func (s site) requireNoVolumes(ctx context.Context, found answer) error {
	var deleted []string
	for _, instance := range found.live() {
		deleted = append(deleted, instance.DeletedDisks...)
	}
	for _, part := range where(found.parts, isProven) {
		deleted = append(deleted, part.ID, cmp.Or(part.Name, part.ID)) // on vSphere, a volume names its file
	}
	if len(deleted) == 0 {
		return nil
	}
	volumes, err := s.volumes(ctx)
	if err != nil {
		return ending.Refused("cannot tell whether a PersistentVolume would be deleted with it: %v", err)
	}
	for _, object := range volumes {
		handle := strings.ToLower(diskOf(object.(*corev1.PersistentVolume).Spec))
		for _, disk := range deleted {
			if id := strings.ToLower(disk); handle == id || strings.HasSuffix(handle, "/"+id) {
				return ending.Refused("that would delete %s, which holds PersistentVolume %s; detach it first", disk, object.GetName())
			}
		}
	}
	return nil
}

func (s site) volumes(ctx context.Context) ([]metav1.Object, error) {
	client, err := s.workloadClient()
	if err != nil {
		return nil, err
	}
	list, err := client.List(ctx, kube.Query{Resource: kube.Volumes})
	return list.Items, kube.Explain(err, "list", kube.Volumes.String(), "")
}

// diskOf is the cloud's name for a volume's disk, which may come after a path.
func diskOf(spec corev1.PersistentVolumeSpec) string {
	switch {
	case spec.CSI != nil:
		return spec.CSI.VolumeHandle
	case spec.AWSElasticBlockStore != nil:
		return spec.AWSElasticBlockStore.VolumeID
	case spec.AzureDisk != nil:
		return spec.AzureDisk.DataDiskURI
	case spec.GCEPersistentDisk != nil:
		return spec.GCEPersistentDisk.PDName
	case spec.VsphereVolume != nil:
		return spec.VsphereVolume.VolumePath
	case spec.Cinder != nil:
		return spec.Cinder.VolumeID
	}
	return ""
}
