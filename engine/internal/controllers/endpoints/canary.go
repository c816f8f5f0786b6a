package endpoints

import (
	"context"
	"errors"
	"slices"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// probe is a headless Service that selects nothing. Either stock controller would
// give it something: a placeholder slice, or Endpoints.
type probe struct {
	host            *kube.Host
	endpointsWriter kubernetes.Interface
}

func (b probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	_, err := b.host.Control.CoreV1().Services(meta.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: meta, Spec: corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: meta.Labels},
	}, metav1.CreateOptions{})
	return err
}

func (b probe) slices(ctx context.Context, name string) ([]discoveryv1.EndpointSlice, error) {
	found, err := b.host.Control.DiscoveryV1().EndpointSlices(b.host.Namespace).List(ctx, metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name})
	return found.Items, err
}

func (b probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	service, err := b.host.Control.CoreV1().Services(b.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	found, err := b.slices(ctx, name)
	if err != nil || slices.ContainsFunc(found, func(s discoveryv1.EndpointSlice) bool { return metav1.IsControlledBy(&s, service) }) {
		return service, true, err
	}
	if _, err = b.endpointsWriter.CoreV1().Endpoints(b.host.Namespace).Get(ctx, name, metav1.GetOptions{}); apierrors.IsNotFound(err) {
		return service, false, nil
	}
	return service, true, err
}

// Remove deletes the Endpoints too, since not every API server does so with their Service.
func (b probe) Remove(ctx context.Context, name string) error {
	found, err := b.slices(ctx, name)
	for _, slice := range found {
		err = errors.Join(err, kube.IgnoreNotFound(b.host.Control.DiscoveryV1().EndpointSlices(b.host.Namespace).Delete(ctx, slice.Name, metav1.DeleteOptions{})))
	}
	err = errors.Join(err, kube.IgnoreNotFound(b.endpointsWriter.CoreV1().Endpoints(b.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{})))
	return errors.Join(err, b.host.Control.CoreV1().Services(b.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}
