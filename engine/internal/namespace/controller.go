// Package namespace empties and finalizes deleted namespaces, in the stock
// controller's place, when and in the order that the modules on namespace.delete say.
package namespace

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/metadata"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/points"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/view"
	"github.com/trimtab/trimtab/sdk"
)

const (
	workers = 10
	// qpsFactor is the stock controller's, since a namespace takes a request or more for each kind.
	qpsFactor = 20
	// admissionLag is how long after the deletion some API server may still admit
	// new objects. It is stock's 5 s; the timestamp is cut to whole seconds.
	admissionLag = 5 * time.Second
	slowestPoll  = 15 * time.Second
)

// Controller is keyed by name.
type Controller struct {
	host   *loop.Host
	point  *policy.Point[sdk.NamespaceDeleteInput, sdk.NamespaceDeleteAnswer]
	client metadata.Interface
	queue  *loop.Queue[string]
}

// New asks for the informer and the point.
func New(host *loop.Host, set *policy.Set) (c *Controller, err error) {
	c = &Controller{host: host, point: policy.Serve(set, points.NamespaceDelete())}
	if c.client, err = host.Metadata(qpsFactor); err != nil {
		return nil, err
	}
	c.queue = loop.NewQueue(host, loop.QueueOptions{Name: "namespace", Workers: workers, RetryStart: 100 * time.Millisecond, RetryMax: time.Minute}, c.reconcile)
	namespaces := host.Informers.Core().V1().Namespaces()
	loop.Watch(namespaces.Informer(), func(was, is *corev1.Namespace) {
		// Not for a change of status, which is our own.
		if is != nil && isDue(is) && (was == nil || was.UID != is.UID || !isDue(was) || !loop.SameMetadata(was, is)) {
			c.queue.Add(is.Name)
		}
	})
	lister := namespaces.Lister()
	c.point.OnChange(func() {
		all, _ := lister.List(labels.Everything()) // a lister's List does not fail
		for _, ns := range all {
			if isDue(ns) {
				c.queue.AddBehind(ns.Name)
			}
		}
	})
	return c, nil
}

// Run is for the leader, and works until ctx ends.
func (c *Controller) Run(ctx context.Context) error {
	c.queue.Run(ctx)
	return nil
}

func isDue(ns *corev1.Namespace) bool {
	return ns.DeletionTimestamp != nil && slices.Contains(ns.Spec.Finalizers, corev1.FinalizerKubernetes)
}

func (c *Controller) reconcile(ctx context.Context, name string) (loop.Result, error) {
	// Live, since another namespace of the same name may have come since.
	client := c.host.Client.CoreV1().Namespaces()
	ns, err := loop.OrNil(client.Get(ctx, name, metav1.GetOptions{}))
	if ns == nil || !isDue(ns) {
		return loop.Result{}, err
	}
	began := c.host.Clock.Now()
	catalog, err := c.host.Discover()
	if err != nil {
		return loop.Result{}, err
	}
	kinds := heldKinds(catalog)
	decision, err := c.decide(ctx, ns, kinds)
	if err != nil {
		return loop.Result{}, err
	}
	deleted, grace := ns.DeletionTimestamp.Add(time.Second), view.Seconds(decision.Answer.AfterSeconds)
	if due := deleted.Add(grace); grace > 0 && began.Before(due) {
		c.host.Events.Eventf(ns, corev1.EventTypeNormal, "DeletionDelayed", "nothing in it is removed until %s%.800s", due.UTC().Format(time.RFC3339), policy.Credit(decision.By))
		return c.host.At(due), nil
	}
	left := c.empty(ctx, name, stages(kinds, &decision.Answer))
	left.undiscovered = catalog.Failed
	if setConditions(&ns.Status, left, began) {
		if ns, err = client.UpdateStatus(ctx, ns, metav1.UpdateOptions{}); err != nil {
			return loop.Result{}, errors.Join(left.err(), err)
		}
	}
	switch closed := deleted.Add(admissionLag); {
	case left.err() != nil:
		return loop.Result{}, left.err()
	case len(left.objects) > 0:
		return loop.Result{After: min(max(began.Sub(deleted.Add(grace))/4, time.Second/2), slowestPoll)}, nil
	case began.Before(closed):
		return c.host.At(closed), nil
	}
	ns.Spec.Finalizers = slices.DeleteFunc(ns.Spec.Finalizers, func(f corev1.FinalizerName) bool { return f == corev1.FinalizerKubernetes })
	_, err = client.Finalize(ctx, ns, metav1.UpdateOptions{})
	return loop.Result{}, loop.UnlessGone(err)
}
