package storage

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/wait"
)

// maxOrphansLogged keeps the log short when several clusters share a cloud account.
const maxOrphansLogged = 100

// orphanReport logs the backend volumes that no PersistentVolume refers to. It never deletes
// one, because it may belong to another cluster or hold data that somebody retained.
type orphanReport struct {
	controller *Controller
	logged     map[string]sets.Set[string]
}

func (r *orphanReport) check(ctx context.Context) {
	c := r.controller
	for _, b := range c.backends.byName {
		if !b.can[csi.ControllerServiceCapability_RPC_LIST_VOLUMES] {
			continue
		}
		orphans, err := c.orphansOn(ctx, b)
		if err != nil {
			if ctx.Err() == nil {
				c.host.Log.Warn("could not list a backend's volumes", "backend", b.name, "error", err)
			}
			continue
		}
		logOrphans(c.host.Log, b.name, sets.List(orphans.Difference(r.logged[b.name])))
		r.logged[b.name] = orphans
		c.metrics.orphans.WithLabelValues(b.name).Set(float64(len(orphans)))
	}
}

func logOrphans(log *slog.Logger, backend string, ids []string) {
	if len(ids) > 0 {
		log.Warn("no PersistentVolume names these volumes", "backend", backend, "count", len(ids), "ids", ids[:min(len(ids), maxOrphansLogged)])
	}
}

// orphansOn looks at the cache before and after the listing, so that a volume
// that is deleted or made meanwhile is not taken for an orphan.
func (c *Controller) orphansOn(ctx context.Context, b *backend) (sets.Set[string], error) {
	before := c.handlesOn(b)
	listed := sets.New[string]()
	for req := (&csi.ListVolumesRequest{}); ; {
		page, err := call(ctx, c, b, "ListVolumes", nil, c.clients[b].ListVolumes, req)
		if err != nil {
			return nil, err
		}
		for _, entry := range page.Entries {
			listed.Insert(entry.GetVolume().GetVolumeId())
		}
		if page.NextToken == "" || page.NextToken == req.StartingToken {
			break
		}
		req = &csi.ListVolumesRequest{StartingToken: page.NextToken}
	}

	// Wait for the open intents to finish. One that takes longer than the timeout is stuck, so its volume is reported.
	inFlight := c.intents.all()
	const immediately = true
	_ = wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, c.options.Timeout, immediately, func(context.Context) (bool, error) {
		return !slices.ContainsFunc(inFlight, func(in *intent) bool { return c.intents.get(in.Volume.Name) != nil }), nil
	})
	return listed.Difference(before).Difference(c.handlesOn(b)), ctx.Err()
}

func (c *Controller) handlesOn(b *backend) sets.Set[string] {
	handles := sets.New[string]()
	for _, pv := range c.volumes.List() {
		if on, id := handleOf(pv); on == b.name {
			handles.Insert(id)
		}
	}
	return handles
}
