package endpoints

import (
	"context"
	"errors"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall deletes our slices and Endpoints, unless they are all that a Service has.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	return errors.Join(uninstallSlices(ctx, job), uninstallEndpoints(ctx, job))
}

func uninstallSlices(ctx context.Context, job *uninstall.Job) error {
	client := job.Host.Client
	ours := sliceResource().Labelled(discoveryv1.LabelManagedBy + "=" + ourManager)
	return dryrun.Ask(ctx, job.Walk, ours, func(ctx context.Context, slice *discoveryv1.EndpointSlice) error {
		about := decision.About("discovery.k8s.io/v1", "EndpointSlice", slice, "")
		why, err := whySliceStays(ctx, client, serviceOf(slice))
		switch {
		case err != nil:
			return err
		case why != "":
			job.Leave(about, why)
		default:
			job.TakeIfAlone(about, "delete it", func() error {
				return client.DiscoveryV1().EndpointSlices(slice.Namespace).Delete(ctx, slice.Name, kube.Exactly(slice))
			})
		}
		return nil
	})
}

// whySliceStays says why a Service still needs our slices. It returns "" if it does not.
func whySliceStays(ctx context.Context, client kubernetes.Interface, key cache.ObjectName) (string, error) {
	service, err := kube.OrNil(client.CoreV1().Services(key.Namespace).Get(ctx, key.Name, metav1.GetOptions{}))
	if service == nil || service.Spec.Type == corev1.ServiceTypeExternalName {
		return "", err
	}
	if len(service.Spec.Selector) == 0 {
		return needsSelector(service), nil
	}
	theirs, err := liveSlices(ctx, client, key, stockManager)
	if err != nil || len(theirs) > 0 {
		return "", err
	}
	return "the stock controller has no slice for Service " + key.Name + " yet; switch it on, and run this again", nil
}

func needsSelector(service *corev1.Service) string {
	return "it will go stale; give Service " + service.Name + " a spec.selector, and run this again"
}

// uninstallEndpoints deletes the Endpoints that we wrote and that no Service needs.
// It leaves those of a Service with a selector, because the stock controller rewrites them.
func uninstallEndpoints(ctx context.Context, job *uninstall.Job) error {
	client, err := newEndpointsClient(job.Host)
	if err != nil {
		return err
	}
	core := client.CoreV1()
	marks := labels.Set{managedLabel: "true", discoveryv1.LabelSkipMirror: "true", legacyManagerLabel: legacyManager}
	ours := kube.AsObjects(endpointsResource().Labelled(marks.String()))
	return dryrun.Ask(ctx, job.Walk, ours, func(ctx context.Context, object metav1.Object) error {
		about := decision.About("v1", "Endpoints", object, "")
		service, err := kube.OrNil(core.Services(object.GetNamespace()).Get(ctx, object.GetName(), metav1.GetOptions{}))
		switch {
		case err != nil:
			return err
		case service == nil || service.Spec.Type == corev1.ServiceTypeExternalName:
			job.TakeIfAlone(about, "delete it", func() error {
				return core.Endpoints(object.GetNamespace()).Delete(ctx, object.GetName(), kube.Exactly(object))
			})
		case len(service.Spec.Selector) == 0:
			job.Leave(about, needsSelector(service))
		}
		return nil
	})
}
