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

// probe is the canary's test object: a headless Service that selects nothing.
// If it gets a placeholder slice or an Endpoints object, a stock controller is running.
type probe struct {
	host            *kube.Host
	endpointsWriter kubernetes.Interface
}

func (p probe) Set(ctx context.Context, meta metav1.ObjectMeta) error {
	_, err := p.host.Control.CoreV1().Services(meta.Namespace).Create(ctx, &corev1.Service{
		ObjectMeta: meta,
		Spec:       corev1.ServiceSpec{ClusterIP: corev1.ClusterIPNone, Selector: meta.Labels},
	}, metav1.CreateOptions{})
	return err
}

func (p probe) slices(ctx context.Context, name string) ([]discoveryv1.EndpointSlice, error) {
	options := metav1.ListOptions{LabelSelector: discoveryv1.LabelServiceName + "=" + name}
	found, err := p.host.Control.DiscoveryV1().EndpointSlices(p.host.Namespace).List(ctx, options)
	return found.Items, err
}

func (p probe) Look(ctx context.Context, name string) (runtime.Object, bool, error) {
	service, err := p.host.Control.CoreV1().Services(p.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return nil, false, nil
	} else if err != nil {
		return nil, false, err
	}
	found, err := p.slices(ctx, name)
	if err != nil || slices.ContainsFunc(found, func(s discoveryv1.EndpointSlice) bool { return metav1.IsControlledBy(&s, service) }) {
		return service, true, err
	}
	_, err = p.endpointsWriter.CoreV1().Endpoints(p.host.Namespace).Get(ctx, name, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return service, false, nil
	}
	return service, true, err
}

// Remove deletes the probe, its slices and its Endpoints. Not every API server deletes Endpoints with their Service.
func (p probe) Remove(ctx context.Context, name string) error {
	found, err := p.slices(ctx, name)
	for _, slice := range found {
		sliceErr := p.host.Control.DiscoveryV1().EndpointSlices(p.host.Namespace).Delete(ctx, slice.Name, metav1.DeleteOptions{})
		err = errors.Join(err, kube.IgnoreNotFound(sliceErr))
	}
	endpointsErr := p.endpointsWriter.CoreV1().Endpoints(p.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{})
	err = errors.Join(err, kube.IgnoreNotFound(endpointsErr))
	return errors.Join(err, p.host.Control.CoreV1().Services(p.host.Namespace).Delete(ctx, name, metav1.DeleteOptions{}))
}
