package storage

import (
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
)

// Name is the controller's name in --controllers.
const Name = "storage"

// Descriptor describes the storage controller to the engine.
func Descriptor() controller.Descriptor {
	return controller.Descriptor{
		Name:        Name,
		Default:     controller.WithBackend,
		PerInstance: true,
		Points: []controller.PointInfo{
			{
				Name:        points.StorageProvision().Point,
				Contract:    points.StorageProvision().Checked(checkOffline),
				DecidedOnce: true,
				ServedWith:  "--hostpath-root or --csi-address, and storage in --controllers if that is given",
			},
		},
		// A class with a provisioner secret also needs get on that Secret, which the operator grants where it is.
		Permissions: controller.Permissions{
			Always: []rbacv1.PolicyRule{
				controller.Allow("get, list, watch, create, patch, delete", "", "persistentvolumes"),
				controller.Allow("get, list, watch, patch", "", "persistentvolumeclaims"),
				controller.Allow("get, list, watch", "", "nodes"),
				controller.Allow("get, list, watch", "storage.k8s.io", "storageclasses, csinodes, volumeattachments"),
				controller.Allow("get", "storage.k8s.io", "volumeattributesclasses"),
				controller.Allow("get, list, patch", "snapshot.storage.k8s.io", "volumesnapshots"),
				controller.Allow("get", "snapshot.storage.k8s.io", "volumesnapshotcontents"),
			},
			Preview: []rbacv1.PolicyRule{
				controller.Allow("get, list", "storage.k8s.io", "storageclasses, csinodes, volumeattributesclasses"),
			},
			Uninstall: []rbacv1.PolicyRule{
				controller.Allow("list, patch", "", "persistentvolumes, persistentvolumeclaims"),
				controller.Allow("get, list, patch", "snapshot.storage.k8s.io", "volumesnapshots"),
			},
		},
		Options:   bindFlags,
		Uninstall: Uninstall,
	}
}

// Flags are the controller's options, with what an engine learns from its backends.
type Flags struct {
	Options
	// Backends must be set before Build. They belong to the process, which outlasts its controllers.
	Backends *Backends
	// Instance is set before Preview.
	Instance Instance
}

// Complete implements controller.Options.
func (o *Flags) Complete(mode controller.Mode) error {
	o.Replace = mode.Replace
	if mode.Replace && !o.HasBackend() {
		o.CSIAddresses = []string{defaultSocket}
	}
	return nil
}

// Build implements controller.Options.
func (o *Flags) Build(env controller.Env) (controller.Controller, error) {
	return New(env.Host, env.Modules, o.Backends, o.Options)
}
