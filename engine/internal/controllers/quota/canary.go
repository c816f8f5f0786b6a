package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// probe is the canary's test object: a ResourceQuota. If its status gets filled in, the stock controller is running.
type probe struct {
	quotas typedcorev1.ResourceQuotaInterface
}

func (p probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	_, err := p.quotas.Create(ctx, &corev1.ResourceQuota{
		ObjectMeta: meta,
		Spec:       corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceServicesLoadBalancers: count(1_000_000)}},
	}, metav1.CreateOptions{})
	return err
}

func (p probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	q, err := p.quotas.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	return q, len(q.Status.Hard) > 0, err
}

func (p probe) Remove(ctx context.Context, name string) error {
	return p.quotas.Delete(ctx, name, metav1.DeleteOptions{})
}
