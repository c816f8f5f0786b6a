package endpoints

import (
	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Descriptor describes the endpoints controller to the engine.
func Descriptor() controller.Descriptor {
	return controller.Descriptor{
		Name:    "endpoints",
		Default: controller.UnlessSidecar,
		Stock:   stock(),
		Points: []controller.PointInfo{
			{
				Name:       points.EndpointsSelect().Point,
				Contract:   points.EndpointsSelect().Checked(checkOffline),
				ServedWith: "endpoints in --controllers",
			},
		},
		Permissions: controller.Permissions{
			Always: []rbacv1.PolicyRule{
				controller.Allow("list, watch, create, update, delete", "discovery.k8s.io", "endpointslices"),
				controller.Allow("get, list, watch", "", "services, pods, nodes"),
				controller.Allow("update", "", "services/finalizers"),
				controller.Allow("get, list, watch, create, update, delete", "", "endpoints"),
			},
			Canary: []rbacv1.PolicyRule{
				controller.Allow("create, delete", "", "services"),
			},
			Uninstall: []rbacv1.PolicyRule{
				controller.Allow("list, delete", "discovery.k8s.io", "endpointslices"),
				controller.Allow("list, delete", "", "endpoints"),
				controller.Allow("get", "", "services"),
			},
		},
		Options:   bindFlags,
		Uninstall: Uninstall,
	}
}

func stock() kube.Stock {
	return kube.Stock{
		{Name: "endpointslice-controller", Alias: "endpointslice"},
		{Name: "endpoints-controller", Alias: "endpoint"},
	}
}

func bindFlags(flags *pflag.FlagSet) controller.Options {
	o := &Options{}
	flags.IntVar(&o.Workers, "concurrent-service-endpoint-syncs", 5, "how many Services are published at once")
	flags.IntVar(&o.EndpointsWorkers, "concurrent-endpoint-syncs", 5, "how many Endpoints objects are written at once")
	flags.DurationVar(&o.BatchPeriod, "endpointslice-updates-batch-period", 0,
		"how long a pod's change waits for others to share a write of EndpointSlices")
	flags.DurationVar(&o.EndpointsBatchPeriod, "endpoint-updates-batch-period", 0, "the same, for Endpoints objects")
	flags.IntVar(&o.MaxPerSlice, "max-endpoints-per-slice", 100, "how many endpoints an EndpointSlice is given")
	return o
}

// Complete implements controller.Options.
func (o *Options) Complete(mode controller.Mode) error {
	o.Replace = mode.Replace
	return nil
}

// Build implements controller.Options.
func (o *Options) Build(env controller.Env) (controller.Controller, error) {
	return New(env.Host, env.Modules, *o)
}
