package cli

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"

	"github.com/trimtab/trimtab/engine/internal/endpoints"
	"github.com/trimtab/trimtab/engine/internal/eviction"
	"github.com/trimtab/trimtab/engine/internal/ipam"
	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/quota"
	"github.com/trimtab/trimtab/engine/internal/storage"
	"github.com/trimtab/trimtab/engine/internal/webhook"
)

const (
	storageName, quotaName, evictionName = "storage", "quota", "eviction"
	serviceIPName, nodeIPAMName          = "service-ip", "node-ipam"
	endpointsName                        = "endpoints"
)

func controllerNames() []string {
	return []string{storageName, quotaName, evictionName, serviceIPName, endpointsName, nodeIPAMName}
}

type task = func(context.Context) error

// tasks start once the caches and the modules are complete.
type tasks struct {
	everyReplica, leader []task
	webhooks             *webhook.Server
}

// assemble makes the controllers that are on. The caller closes the result.
func assemble(ctx context.Context, o *runOptions, host *loop.Host, set *policy.Set, backends *storage.Backends) (_ *tasks, err error) {
	t := &tasks{}
	defer func() {
		if err != nil {
			t.close()
		}
	}()
	if backends != nil {
		c, err := storage.New(host, set, backends, *o.storage)
		if err != nil {
			return nil, err
		}
		t.leader = append(t.leader, c.Run)
	}
	if slices.Contains(o.controllers, quotaName) || slices.Contains(o.controllers, serviceIPName) {
		if !o.webhook.Reachable() {
			host.Log.Warn("neither PolicyQuotas nor modules for Services are served; give --webhook-service or --webhook-url")
		} else if t.webhooks, err = webhook.New(ctx, host, o.webhook); err != nil {
			return nil, err
		}
	}
	if slices.Contains(o.controllers, serviceIPName) {
		c, err := ipam.NewServices(host, set, t.webhooks, *o.services)
		if err != nil {
			return nil, err
		}
		t.everyReplica, t.leader = append(t.everyReplica, c.Serve), append(t.leader, c.Run)
	}
	if slices.Contains(o.controllers, nodeIPAMName) {
		c, err := ipam.NewNodes(host, set, o.nodes)
		if err != nil {
			return nil, err
		}
		t.leader = append(t.leader, c.Run)
	}
	if slices.Contains(o.controllers, quotaName) {
		c, err := quota.New(host, set, t.webhooks, o.quota)
		if err != nil {
			return nil, err
		}
		t.everyReplica, t.leader = append(t.everyReplica, c.Serve), append(t.leader, c.Run)
	}
	if slices.Contains(o.controllers, evictionName) {
		c, err := eviction.New(host, set, *o.eviction)
		if err != nil {
			return nil, err
		}
		t.leader = append(t.leader, c.Run)
	}
	if slices.Contains(o.controllers, endpointsName) {
		c, err := endpoints.New(host, set, o.endpoints)
		if err != nil {
			return nil, err
		}
		t.leader = append(t.leader, c.Run)
	}
	if t.webhooks != nil {
		t.everyReplica, t.leader = append(t.everyReplica, t.webhooks.Serve), append(t.leader, t.webhooks.Run)
	}
	if len(t.leader) > 0 {
		t.leader = append(t.leader, func(ctx context.Context) error { return webhook.DropUnserved(ctx, host, t.webhooks) })
	}
	return t, nil
}

func (t *tasks) close() {
	if t.webhooks != nil {
		t.webhooks.Close()
	}
}

// together runs tasks at once, and stops all when one fails.
func together(all []task) task {
	return func(ctx context.Context) error {
		group, ctx := errgroup.WithContext(ctx)
		for _, run := range all {
			group.Go(func() error { return run(ctx) })
		}
		return group.Wait()
	}
}
