package kube

import (
	"context"
	"fmt"
	"hash/fnv"
	"path"
	"strings"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/tools/cache"
)

const permissionsRetry = 10 * time.Second

// Unlistable returns those of the resources that the engine is forbidden to list.
func (h *Host) Unlistable(ctx context.Context, resources ...schema.GroupVersionResource) (names []string) {
	for _, r := range resources {
		root := path.Join("/apis", r.Group)
		if r.Group == "" {
			root = "/api"
		}
		request := h.Control.Discovery().RESTClient().Get().AbsPath(root, r.Version, r.Resource).Param("limit", "1")
		err := request.Do(Unlogged(ctx)).Error()
		if apierrors.IsForbidden(err) {
			names = append(names, r.GroupResource().String())
		}
	}
	return names
}

// AwaitPermissions waits until the engine may list the resources, and reports false if ctx ended first.
// It warns only once, so that a default controller without permissions does not fill the log.
func (h *Host) AwaitPermissions(ctx context.Context, controller string, resources ...schema.GroupVersionResource) bool {
	for warned := false; ctx.Err() == nil; warned = true {
		lacking := h.Unlistable(ctx, resources...)
		if lacking == nil {
			break
		}
		if !warned {
			h.Log.Warn("a controller waits for its rights; grant them, or leave it out of --controllers",
				"controller", controller, "cannotList", strings.Join(lacking, ","))
		}
		select {
		case <-ctx.Done():
		case <-h.Clock.After(permissionsRetry):
		}
	}
	return ctx.Err() == nil
}

// FillLate starts and syncs caches that only the leader needs, so that the other replicas hold no pods.
// watch must register the informers. FillLate reports false if ctx ended first.
func (h *Host) FillLate(
	ctx context.Context, controller string, resources []schema.GroupVersionResource, watch func() ([]cache.DoneChecker, error),
) (bool, error) {
	if !h.AwaitPermissions(ctx, controller, resources...) {
		return false, nil
	}
	synced, err := watch()
	if err != nil {
		return false, err
	}
	h.Informers.StartWithContext(ctx)
	return cache.WaitFor(ctx, "", synced...), nil
}

// DNSLabel turns a DNS subdomain into a DNS label. It adds a hash to a name that it changes, so that different names stay different.
func DNSLabel(name string) string {
	if validation.IsDNS1035Label(name) == nil {
		return name
	}
	sum := fnv.New32a()
	_, _ = sum.Write([]byte(name)) // a hash's Write does not fail
	return fmt.Sprintf("%.54s-%08x", strings.ReplaceAll(name, ".", "-"), sum.Sum32())
}
