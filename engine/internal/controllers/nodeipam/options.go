package nodeipam

import (
	"cmp"
	"fmt"
	"net/netip"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
)

// The sizes of a node's ranges where no flag gives one.
const defaultMaskIPv4, defaultMaskIPv6 = 24, 64

// Options are kube-controller-manager's flags for nodes' pod ranges.
type Options struct {
	ClusterCIDRs []string
	// ServiceCIDRs are kept free, besides the ranges of the ServiceCIDR objects.
	ServiceCIDRs []string
	// A mask of zero means the default.
	MaskIPv4, MaskIPv6 int
}

// nodeConfig is Options, parsed and checked.
type nodeConfig struct {
	cluster, services []netip.Prefix
	masks             map[pool.Family]int
}

func (o Options) parse() (nodeConfig, error) {
	config := nodeConfig{
		cluster:  pool.Prefixes(o.ClusterCIDRs),
		services: pool.Prefixes(o.ServiceCIDRs),
		masks:    map[pool.Family]int{pool.IPv4: cmp.Or(o.MaskIPv4, defaultMaskIPv4), pool.IPv6: cmp.Or(o.MaskIPv6, defaultMaskIPv6)},
	}
	if len(config.cluster) != len(o.ClusterCIDRs) || !onePerFamily(config.cluster) {
		return config, fmt.Errorf("--cluster-cidr is %q; want a CIDR, or one for each family", o.ClusterCIDRs)
	}
	if len(config.services) != len(o.ServiceCIDRs) {
		return config, fmt.Errorf("--service-cluster-ip-range is %q; want CIDRs, such as 10.96.0.0/16", o.ServiceCIDRs)
	}
	for _, cluster := range config.cluster {
		if err := checkMask(int64(config.masks[pool.FamilyOf(cluster.Addr())]), cluster); err != nil {
			return config, fmt.Errorf("--node-cidr-mask-size, or its -ipv4 or -ipv6: %w", err)
		}
	}
	return config, nil
}

func onePerFamily(ranges []netip.Prefix) bool {
	if len(ranges) == 2 {
		return ranges[0].Addr().Is4() != ranges[1].Addr().Is4()
	}
	return len(ranges) == 1
}

func checkMask(size int64, cluster netip.Prefix) error {
	if size < int64(cluster.Bits()) || size > int64(cluster.Addr().BitLen()) {
		return fmt.Errorf("a mask size of %d does not fit in %s", size, cluster)
	}
	return nil
}
