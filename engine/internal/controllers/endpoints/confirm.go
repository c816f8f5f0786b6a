package endpoints

import (
	"context"
	"fmt"
	"maps"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// confirmService returns errStale unless the live Service selects its pods as the cached one does.
// The selector decides which controller publishes it, so no delete may rely on the cache alone. cached is nil if the Service is gone.
func confirmService(ctx context.Context, client kubernetes.Interface, key cache.ObjectName, cached *corev1.Service) error {
	live, err := kube.OrNil(client.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{}))
	if err != nil {
		return fmt.Errorf("read the Service: %w", err)
	}
	if !sameSelection(cached, live) {
		return errStale
	}
	return nil
}

func sameSelection(a, b *corev1.Service) bool {
	if a == nil || b == nil {
		return a == b
	}
	selectorA, annotatedA := a.Annotations[selectorAnnotation]
	selectorB, annotatedB := b.Annotations[selectorAnnotation]
	sameAnnotation := annotatedA == annotatedB && selectorA == selectorB
	return a.UID == b.UID && a.Spec.Type == b.Spec.Type && sameAnnotation && maps.Equal(a.Spec.Selector, b.Spec.Selector)
}

// liveSlices asks the API server for a Service's slices that have one of these managers.
func liveSlices(
	ctx context.Context, client kubernetes.Interface, key cache.ObjectName, managers ...string,
) ([]*discoveryv1.EndpointSlice, error) {
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + key.Name}
	list, err := client.DiscoveryV1().EndpointSlices(key.Namespace).List(ctx, options)
	if err != nil {
		return nil, fmt.Errorf("list the EndpointSlices: %w", err)
	}
	found := make([]*discoveryv1.EndpointSlice, len(list.Items))
	for i := range list.Items {
		found[i] = &list.Items[i]
	}
	return managedBy(found, managers...), nil
}
