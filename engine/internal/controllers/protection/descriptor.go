package protection

import (
	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Descriptor describes the protection controller to the engine.
func Descriptor() controller.Descriptor {
	return controller.Descriptor{
		Name:    "protection",
		Default: controller.OnlyReplacing,
		Stock: kube.Stock{
			{Name: "persistentvolumeclaim-protection-controller", Alias: "pvc-protection"},
			{Name: "persistentvolume-protection-controller", Alias: "pv-protection"},
		},
		Permissions: controller.Permissions{
			Replacing: []rbacv1.PolicyRule{
				controller.Allow("list, watch", "", "pods"),
				controller.Allow("list, watch, patch", "", "persistentvolumeclaims, persistentvolumes"),
			},
		},
		Options: func(*pflag.FlagSet) controller.Options { return &options{} },
	}
}

// options is empty, since the controller has no flags.
type options struct{}

// Complete implements controller.Options.
func (o *options) Complete(controller.Mode) error {
	return nil
}

// Build implements controller.Options.
func (o *options) Build(env controller.Env) (controller.Controller, error) {
	return New(env.Host)
}
