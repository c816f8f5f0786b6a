package nodeipam

import (
	"errors"
	"strconv"

	"github.com/spf13/pflag"
	rbacv1 "k8s.io/api/rbac/v1"

	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const maskIPv4Flag, maskIPv6Flag = "node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"

// Descriptor describes the node-ipam controller to the engine.
func Descriptor() controller.Descriptor {
	return controller.Descriptor{
		Name:    "node-ipam",
		Default: controller.OnlyReplacing,
		Stock:   stock(),
		Points: []controller.PointInfo{
			{
				Name:        points.NodeCIDR().Point,
				Contract:    points.NodeCIDR().Checked(checkOffline),
				DecidedOnce: true,
				ServedWith:  "--replace=node-ipam",
			},
		},
		Permissions: controller.Permissions{
			Replacing: []rbacv1.PolicyRule{
				controller.Allow("list, watch, patch", "", "nodes"),
				controller.Allow("list, watch", "networking.k8s.io", "servicecidrs"),
			},
			Preview: []rbacv1.PolicyRule{
				controller.Allow("list", "networking.k8s.io", "servicecidrs"),
			},
		},
		Options: bindFlags,
	}
}

func stock() kube.Stock {
	return kube.Stock{{Name: "node-ipam-controller", Alias: "nodeipam"}}
}

// nodeFlags are kube-controller-manager's flags for its node-ipam-controller.
type nodeFlags struct {
	Options
	flags *pflag.FlagSet
	// mask is --node-cidr-mask-size, which stands for the flag of either family.
	mask      int
	allocate  bool
	allocator string
}

func bindFlags(flags *pflag.FlagSet) controller.Options {
	o := &nodeFlags{flags: flags}
	flags.StringSliceVar(&o.ClusterCIDRs, "cluster-cidr", nil, "the `range` of pods' addresses, or one for each family")
	flags.StringSliceVar(&o.ServiceCIDRs, "service-cluster-ip-range", nil,
		"a `range` that no node is given, besides those of the ServiceCIDRs")
	flags.IntVar(&o.mask, "node-cidr-mask-size", 0,
		"the size of a node's range, in a cluster of one family (default 24 for IPv4, 64 for IPv6)")
	flags.IntVar(&o.MaskIPv4, maskIPv4Flag, defaultMaskIPv4, "the size of a node's IPv4 range")
	flags.IntVar(&o.MaskIPv6, maskIPv6Flag, defaultMaskIPv6, "the size of a node's IPv6 range")

	// The engine has one value for each of these. It takes them so that stock's arguments can stay.
	flags.BoolVar(&o.allocate, "allocate-node-cidrs", true, "")
	flags.StringVar(&o.allocator, "cidr-allocator-type", "RangeAllocator", "")
	flags.Lookup("allocate-node-cidrs").Hidden = true
	flags.Lookup("cidr-allocator-type").Hidden = true
	return o
}

// Complete implements controller.Options.
func (o *nodeFlags) Complete(mode controller.Mode) error {
	switch {
	case !mode.Replace:
		return nil
	case !o.allocate:
		return errors.New("--allocate-node-cidrs is false, so nodes are to get no ranges; drop the flag, or take node-ipam out of --replace")
	case o.allocator != "RangeAllocator":
		return errors.New("--cidr-allocator-type: the engine has only RangeAllocator; keep the stock controller for any other")
	case o.mask == 0:
		return nil
	case len(o.ClusterCIDRs) > 1:
		return errors.New("--cluster-cidr has two families, so give --node-cidr-mask-size-ipv4 and -ipv6 in place of --node-cidr-mask-size")
	case o.flags.Changed(maskIPv4Flag) && o.MaskIPv4 != o.mask, o.flags.Changed(maskIPv6Flag) && o.MaskIPv6 != o.mask:
		return errors.New("give --node-cidr-mask-size, or its -ipv4 or -ipv6, not both")
	}
	mask := strconv.Itoa(o.mask)
	return errors.Join(o.flags.Set(maskIPv4Flag, mask), o.flags.Set(maskIPv6Flag, mask))
}

// Build implements controller.Options.
func (o *nodeFlags) Build(env controller.Env) (controller.Controller, error) {
	return New(env.Host, env.Modules, o.Options)
}
