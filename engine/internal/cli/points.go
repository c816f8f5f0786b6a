package cli

import (
	"context"
	"errors"
	"slices"

	"github.com/trimtab/trimtab/engine/internal/controllers/cronjob"
	"github.com/trimtab/trimtab/engine/internal/controllers/endpoints"
	"github.com/trimtab/trimtab/engine/internal/controllers/eviction"
	"github.com/trimtab/trimtab/engine/internal/controllers/garbage"
	"github.com/trimtab/trimtab/engine/internal/controllers/ipam"
	namespaces "github.com/trimtab/trimtab/engine/internal/controllers/namespace"
	"github.com/trimtab/trimtab/engine/internal/controllers/quota"
	"github.com/trimtab/trimtab/engine/internal/controllers/storage"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
)

// point is what the commands know of one.
type point struct {
	name string
	// flags make an engine serve it.
	flags string
	// once means that an object keeps what it was first given.
	once   bool
	review func(context.Context, *dryrun.Walk, *runOptions) error
}

func allPoints() []point {
	const webhooks = "--webhook-service or --webhook-url, and "
	return []point{
		{points.StorageProvision().Point, "--hostpath-root or --csi-address, and storage in --controllers if that is given", true,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return storage.Preview(ctx, r, *o.storage, o.provisioners)
			}},
		{points.QuotaUsage().Point, webhooks + "quota in --controllers if that is given; or with --replace=quota", false,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error { return quota.Preview(ctx, r, o.quota) }},
		{points.EvictionPod().Point, "eviction in --controllers", false,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return eviction.PreviewPods(ctx, r, *o.eviction)
			}},
		{points.EvictionZone().Point, "eviction in --controllers", false,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return eviction.PreviewZones(ctx, r, *o.eviction)
			}},
		{points.ServiceIP().Point, webhooks + "service-ip in --controllers if that is given", true,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return ipam.PreviewServices(ctx, r, *o.services, false)
			}},
		{points.ServiceNodePort().Point, webhooks + "service-ip in --controllers if that is given", true,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return ipam.PreviewServices(ctx, r, *o.services, true)
			}},
		{points.NodeCIDR().Point, "--replace=node-ipam", true,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				if o.nodes.ClusterCIDRs == nil {
					return errors.New("only a running engine can say what the pods' range is; start one with --replace=node-ipam")
				}
				return ipam.PreviewNodes(ctx, r, o.nodes)
			}},
		{points.EndpointsSelect().Point, "endpoints in --controllers", false,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return endpoints.Preview(ctx, r, o.endpoints)
			}},
		{points.CronJobRun().Point, "cronjob in --controllers", false,
			func(ctx context.Context, r *dryrun.Walk, o *runOptions) error {
				return cronjob.Preview(ctx, r, o.replaces(cronJobName))
			}},
		{points.GarbageCollect().Point, "--replace=garbage", false,
			func(ctx context.Context, r *dryrun.Walk, _ *runOptions) error { return garbage.Preview(ctx, r) }},
		{points.NamespaceDelete().Point, "--replace=namespace", false,
			func(ctx context.Context, r *dryrun.Walk, _ *runOptions) error { return namespaces.Preview(ctx, r) }},
	}
}

// pointNamed is for a name that a Loader has checked.
func pointNamed(name string) point {
	all := allPoints()
	return all[slices.IndexFunc(all, func(p point) bool { return p.name == name })]
}

func pointNames() (names []string) {
	for _, p := range allPoints() {
		names = append(names, p.name)
	}
	return names
}

func howToServe() map[string]string {
	flags := map[string]string{}
	for _, p := range allPoints() {
		flags[p.name] = p.flags
	}
	return flags
}
