package nodeipam

import (
	"context"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
)

// preview asks what each node would get if it joined today.
func preview(ctx context.Context, r *dryrun.Walk, options Options) error {
	if !r.Wants("nodes") {
		return nil
	}
	config, err := options.parse()
	if err != nil {
		return err
	}
	c := &Controller{nodeConfig: config, point: decision.Serve(r.Set, points.NodeCIDR())}
	return dryrun.Ask(ctx, r, "nodes", r.Host.Client.CoreV1().Nodes().List, func(ctx context.Context, node *corev1.Node) error {
		for _, cluster := range c.cluster {
			if _, err := c.decide(ctx, node, cluster); dryrun.Tolerate(err) != nil {
				return err
			}
		}
		return nil
	})
}
