package quota

import (
	"context"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
)

// probe is a ResourceQuota, whose status the stock controller would fill.
type probe struct {
	quotas typedcorev1.ResourceQuotaInterface
}

func (b probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	_, err := b.quotas.Create(ctx, &corev1.ResourceQuota{
		ObjectMeta: meta, Spec: corev1.ResourceQuotaSpec{Hard: corev1.ResourceList{corev1.ResourceServicesLoadBalancers: count(1_000_000)}},
	}, metav1.CreateOptions{})
	return err
}

func (b probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	q, err := b.quotas.Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	}
	return q, len(q.Status.Hard) > 0, err
}

func (b probe) Remove(ctx context.Context, name string) error {
	return b.quotas.Delete(ctx, name, metav1.DeleteOptions{})
}
