package cli

import (
	"context"
	"slices"

	"golang.org/x/sync/errgroup"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab/trimtab/engine/internal/controllers/cronjob"
	"github.com/trimtab/trimtab/engine/internal/controllers/endpoints"
	"github.com/trimtab/trimtab/engine/internal/controllers/ephemeral"
	"github.com/trimtab/trimtab/engine/internal/controllers/eviction"
	"github.com/trimtab/trimtab/engine/internal/controllers/garbage"
	"github.com/trimtab/trimtab/engine/internal/controllers/ipam"
	namespaces "github.com/trimtab/trimtab/engine/internal/controllers/namespace"
	"github.com/trimtab/trimtab/engine/internal/controllers/protection"
	"github.com/trimtab/trimtab/engine/internal/controllers/quota"
	"github.com/trimtab/trimtab/engine/internal/controllers/storage"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
)

const (
	storageName, quotaName, evictionName, serviceIPName = "storage", "quota", "eviction", "service-ip"
	endpointsName, cronJobName                          = "endpoints", "cronjob"
)

// parts are what a controller is made from. backends and webhooks may be nil.
type parts struct {
	*runOptions
	host     *kube.Host
	set      *decision.Set
	backends *storage.Backends
	webhooks *admission.Server
}

// runner works on the leader. One that has a Serve method works on every replica too.
type runner interface{ Lead(context.Context) error }

type controller struct {
	name string
	// beside is false for one that runs only in the stock controller's place.
	beside bool
	make   func(parts) (runner, error)
}

func allControllers() []controller {
	return []controller{
		{storageName, true, func(p parts) (runner, error) { return storage.New(p.host, p.set, p.backends, *p.storage) }},
		{quotaName, true, func(p parts) (runner, error) { return quota.New(p.host, p.set, p.webhooks, p.quota) }},
		{evictionName, true, func(p parts) (runner, error) { return eviction.New(p.host, p.set, *p.eviction) }},
		{serviceIPName, true, func(p parts) (runner, error) { return ipam.NewServices(p.host, p.set, p.webhooks, *p.services) }},
		{endpointsName, true, func(p parts) (runner, error) { return endpoints.New(p.host, p.set, p.endpoints) }},
		{cronJobName, true, func(p parts) (runner, error) { return cronjob.New(p.host, p.set, p.cronJobs) }},
		{"node-ipam", false, func(p parts) (runner, error) { return ipam.NewNodes(p.host, p.set, p.nodes) }},
		{"ephemeral", false, func(p parts) (runner, error) { return ephemeral.New(p.host, p.ephemeralWorkers) }},
		{"protection", false, func(p parts) (runner, error) { return protection.New(p.host) }},
		{"garbage", false, func(p parts) (runner, error) { return garbage.New(p.host, p.set, p.garbage) }},
		{"namespace", false, func(p parts) (runner, error) { return namespaces.New(p.host, p.set, p.namespace) }},
	}
}

func controllerNames() (names []string) {
	for _, c := range allControllers() {
		names = append(names, c.name)
	}
	return names
}

type task = func(context.Context) error

// tasks start once the caches and the modules are complete.
type tasks struct {
	everyReplica, leader []task
	// clusterWide has, by name, the controllers that only one instance's leader may run.
	clusterWide map[string]task
	webhooks    *admission.Server
}

// add takes an empty name for a runner that is no controller.
func (t *tasks) add(name string, r runner) {
	// Each instance has backends and a webhook configuration of its own.
	if name == storageName || name == "" {
		t.leader = append(t.leader, r.Lead)
	} else {
		t.clusterWide[name] = r.Lead
	}
	if s, ok := r.(interface{ Serve(context.Context) error }); ok {
		t.everyReplica = append(t.everyReplica, s.Serve)
	}
}

// assemble makes the controllers that are on. The caller closes the result.
func assemble(ctx context.Context, p parts) (_ *tasks, err error) {
	t := &tasks{clusterWide: map[string]task{}}
	if slices.Contains(p.controllers, quotaName) || slices.Contains(p.controllers, serviceIPName) {
		if !p.webhook.Reachable() {
			p.host.Log.Warn("neither PolicyQuotas nor modules for Services are served; give --webhook-service or --webhook-url")
		} else if p.webhooks, err = admission.New(ctx, p.host, p.webhook); err != nil {
			return nil, err
		} else {
			t.webhooks = p.webhooks
			t.add("", p.webhooks)
		}
	}
	for _, c := range allControllers() {
		if !slices.Contains(p.controllers, c.name) {
			continue
		}
		made, err := c.make(p)
		if err != nil {
			t.close()
			return nil, err
		}
		// One that was asked for by name must not let a rollout pass without its rights.
		if late, ok := made.(interface {
			Lists() []schema.GroupVersionResource
		}); ok && (p.flags.Changed("controllers") || p.replaces(c.name)) {
			p.host.AwaitPermissions(ctx, c.name, late.Lists()...)
		}
		t.add(c.name, made)
	}
	if len(t.leader)+len(t.clusterWide) > 0 {
		t.leader = append(t.leader, func(ctx context.Context) error { return admission.DropUnserved(ctx, p.host, p.webhooks) })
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
