package cli

import (
	"errors"
	"slices"
	"strconv"

	"github.com/spf13/pflag"

	"github.com/trimtab/trimtab/engine/internal/controllers/ipam"
)

const nodeIPAMName = "node-ipam"

// nodeFlags are kube-controller-manager's flags for its node-ipam-controller.
type nodeFlags struct {
	// mask is --node-cidr-mask-size, which stands for the flag of either family.
	mask      int
	allocate  bool
	allocator string
}

func (n *nodeFlags) bind(flags *pflag.FlagSet, options *ipam.NodeOptions) {
	flags.StringSliceVar(&options.ClusterCIDRs, "cluster-cidr", nil, "the `range` of pods' addresses, or one for each family")
	flags.StringSliceVar(&options.ServiceCIDRs, "service-cluster-ip-range", nil, "a `range` that no node is given, besides those of the ServiceCIDRs")
	flags.IntVar(&n.mask, "node-cidr-mask-size", 0, "the size of a node's range, in a cluster of one family (default 24 for IPv4, 64 for IPv6)")
	flags.IntVar(&options.MaskIPv4, "node-cidr-mask-size-ipv4", ipam.DefaultMaskIPv4, "the size of a node's IPv4 range")
	flags.IntVar(&options.MaskIPv6, "node-cidr-mask-size-ipv6", ipam.DefaultMaskIPv6, "the size of a node's IPv6 range")

	// The engine has one value for each of these. It takes them so that stock's arguments can stay.
	flags.BoolVar(&n.allocate, "allocate-node-cidrs", true, "")
	flags.StringVar(&n.allocator, "cidr-allocator-type", "RangeAllocator", "")
	flags.Lookup("allocate-node-cidrs").Hidden = true
	flags.Lookup("cidr-allocator-type").Hidden = true
}

// completeNodeFlags refuses what the engine cannot honour. It copies --node-cidr-mask-size to
// the flags of both families, which are the ones that the engine publishes for diff and explain.
func (o *runOptions) completeNodeFlags() error {
	if !o.replaces(nodeIPAMName) {
		return nil
	}
	familyFlags := []string{"node-cidr-mask-size-ipv4", "node-cidr-mask-size-ipv6"}
	switch {
	case !o.nodeFlags.allocate:
		return errors.New("--allocate-node-cidrs is false, so nodes are to get no ranges; drop the flag, or take node-ipam out of --replace")
	case o.nodeFlags.allocator != "RangeAllocator":
		return errors.New("--cidr-allocator-type: the engine has only RangeAllocator; keep the stock controller for any other")
	case o.nodeFlags.mask == 0:
		return nil
	case len(o.nodes.ClusterCIDRs) > 1:
		return errors.New("--cluster-cidr has two families, so give --node-cidr-mask-size-ipv4 and -ipv6 in place of --node-cidr-mask-size")
	case slices.ContainsFunc(familyFlags, o.flags.Changed):
		return errors.New("give --node-cidr-mask-size, or its -ipv4 or -ipv6, not both")
	}
	for _, name := range familyFlags {
		if err := o.flags.Set(name, strconv.Itoa(o.nodeFlags.mask)); err != nil {
			return err
		}
	}
	return nil
}
