package ephemeral

import (
	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Descriptor describes the ephemeral controller to the engine.
func Descriptor() controller.Descriptor {
	return controller.Descriptor{
		Name:    "ephemeral",
		Default: controller.OnlyReplacing,
		Stock:   kube.Stock{{Name: "ephemeral-volume-controller", Alias: "ephemeral-volume"}},
		Permissions: controller.Permissions{
			Replacing: []rbacv1.PolicyRule{
				controller.Allow("list, watch", "", "pods"),
				controller.Allow("update", "", "pods/finalizers"),
				controller.Allow("get, list, watch, create", "", "persistentvolumeclaims"),
			},
		},
		Options: bindFlags,
	}
}

type options struct {
	workers int
}

func bindFlags(flags *pflag.FlagSet) controller.Options {
	o := &options{}
	flags.IntVar(&o.workers, "concurrent-ephemeralvolume-syncs", 5, "how many pods are given their ephemeral claims at once")
	return o
}

// Complete implements controller.Options.
func (o *options) Complete(controller.Mode) error {
	return nil
}

// Build implements controller.Options.
func (o *options) Build(env controller.Env) (controller.Controller, error) {
	return New(env.Host, o.workers)
}
