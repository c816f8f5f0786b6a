package namespace

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Preview implements controller.Previewer. It asks about each namespace, as if it were deleted.
func (*Options) Preview(ctx context.Context, walk *dryrun.Walk, _ string) error {
	if !walk.Wants("namespaces") {
		return nil
	}
	catalog, err := walk.Live().Discover()
	if err != nil {
		return err
	}
	point := decision.Serve(walk.Set, points.NamespaceDelete())
	kinds := deletableKinds(catalog)
	return dryrun.Ask(ctx, walk, kube.Namespaces(), func(ctx context.Context, ns *corev1.Namespace) error {
		_, err := point.Decide(ctx, question(ns, kinds))
		return err
	})
}
