package quota

import (
	"context"
	"fmt"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/loop"
)

const (
	workCanary = "canary"
	// The stock controller fills a new quota within milliseconds.
	canaryWait = time.Second
	// canaryRetry is how soon the engine takes over once the stock controller is off.
	canaryRetry = 15 * time.Second
)

func isCanary(q *corev1.ResourceQuota) bool { return q.Labels[loop.WorkLabel] == workCanary }

func (c *Controller) canaryName() string { return "trimtab-canary-" + c.host.Instance }

// checkCanary lets the engine write ResourceQuotas while one that it ignores
// stays without a status. The canary is left in place, so the stock controller
// is noticed the moment that it starts, at no cost in writes.
func (c *Controller) checkCanary(ctx context.Context, _ struct{}) (loop.Result, error) {
	quotas, now := c.host.Control.CoreV1().ResourceQuotas(c.host.Namespace), c.host.Clock.Now()
	canary, err := quotas.Get(ctx, c.canaryName(), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		c.canarySince = now
		_, err = quotas.Create(ctx, &corev1.ResourceQuota{
			ObjectMeta: metav1.ObjectMeta{Name: c.canaryName(), Labels: map[string]string{loop.WorkLabel: workCanary}},
			Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceServicesLoadBalancers: count(1_000_000)}},
		}, metav1.CreateOptions{})
		if err != nil {
			return loop.Result{}, fmt.Errorf("check whether the stock quota controller is off: %w", err)
		}
		return loop.Result{After: canaryWait}, nil
	case err != nil:
		return loop.Result{}, err
	case c.canarySince.IsZero() || (len(canary.Status.Hard) > 0 && c.stockSeen && now.Sub(c.canarySince) >= canaryRetry):
		// An old canary says only what was true then.
		c.canary.Add(struct{}{})
		return loop.Result{}, quotas.Delete(ctx, canary.Name, metav1.DeleteOptions{})
	case len(canary.Status.Hard) > 0:
		c.alone.Store(false)
		c.stockAtWork.Set(1)
		if !c.stockSeen {
			const message = "the stock quota controller is at work, so the engine leaves ResourceQuotas alone; " +
				"start kube-controller-manager with --controllers=*,-resourcequota-controller, or take quota out of --replace"
			c.host.Log.Error(message)
			c.host.Events.Event(canary, corev1.EventTypeWarning, "StockControllerAtWork", message)
			c.stockSeen, c.canarySince = true, now
		}
		return loop.Result{After: canaryRetry - now.Sub(c.canarySince)}, nil
	case now.Sub(c.canarySince) < canaryWait:
		return loop.Result{After: canaryWait - now.Sub(c.canarySince)}, nil
	}
	c.stockSeen = false
	c.stockAtWork.Set(0)
	if !c.alone.Swap(true) {
		c.host.Log.Info("the stock quota controller is off, so the engine keeps ResourceQuotas' status")
		c.recountAll()
	}
	return loop.Result{}, nil
}
