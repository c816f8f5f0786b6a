package garbage

import (
	"context"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Preview asks about each object that has owners, as if they were gone.
func Preview(ctx context.Context, r *dryrun.Walk) (err error) {
	c := &Controller{host: r.Host, point: decision.Serve(r.Set, points.GarbageCollect())}
	if c.namespaces, err = r.Namespaces(ctx); err != nil {
		return err
	}
	return c.walk(ctx, r, func(ctx context.Context, it *item, obj metav1.Object) (err error) {
		if it.owners != nil && !c.isProbe(it) {
			_, err = c.decide(ctx, it, obj)
		}
		return err
	})
}

// Uninstall names what is being held, which the stock controller will delete at once.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	detached := newDetachedRecords(job.Host)
	if _, err := detached.load(ctx); err != nil {
		return err
	}
	return (&Controller{host: job.Host}).walk(ctx, job.Walk, func(_ context.Context, it *item, _ metav1.Object) error {
		_, isDetached := detached.get(it.uid)
		if (isDetached || it.record != "") && it.owners != nil {
			job.Leave(it.subject(), "a module holds it, and the stock collector will not; to keep it, remove its ownerReferences first")
		}
		return nil
	})
}

// walk visits every object of every collected kind. It skips a kind that cannot be listed, as the controller does.
func (c *Controller) walk(ctx context.Context, r *dryrun.Walk, visit func(context.Context, *item, metav1.Object) error) error {
	catalog, err := r.Host.Discover()
	if err != nil {
		return err
	}
	client, err := r.Host.Metadata(qpsFactor)
	if err != nil {
		return err
	}
	for _, kind := range catalog.Preferred {
		if !isCollected(kind) {
			continue
		}
		list := client.Resource(kind.GroupVersionResource).Namespace(r.Namespace()).List
		err := dryrun.Ask(ctx, r, kind.Name(), list, func(ctx context.Context, obj metav1.Object) error {
			return visit(ctx, itemOf(&kind, obj), obj)
		})
		if err != nil {
			r.Skip(decision.Subject{Kind: kind.Kind, Name: "*"}, err)
		}
	}
	return ctx.Err()
}
