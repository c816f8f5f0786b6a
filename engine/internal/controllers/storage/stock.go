package storage

import (
	corev1 "k8s.io/api/core/v1"
	"k8s.io/component-helpers/storage/volume"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// noticeSidecar reports the volumes that a csi-provisioner makes for a provisioner that the engine has taken over.
func (c *Controller) noticeSidecar() *kube.StockWrites {
	// The field manager is the name of the sidecar's binary, which some vendors change.
	writes := c.host.NewStockWrites(Name, "provisioner", "remove the csi-provisioner container from the driver's pods")
	kube.NoticeStock(writes, c.volumes, kube.StockField[*corev1.PersistentVolume]{
		Kind:   "PersistentVolume",
		Action: "created",
		Path:   []any{"metadata", "annotations", volume.AnnDynamicallyProvisioned},
		Value: func(pv *corev1.PersistentVolume) string {
			provisioner := pv.Annotations[volume.AnnDynamicallyProvisioned]
			if c.backends.byProvisioner[provisioner] == nil {
				return ""
			}
			return provisioner
		},
	})
	return writes
}
