package endpoints

import (
	"context"

	discoveryv1 "k8s.io/api/discovery/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/review"
	"github.com/trimtab/trimtab/engine/internal/withdraw"
)

// Withdraw deletes our slices, unless they are all that a Service has.
func Withdraw(ctx context.Context, job *withdraw.Job) error {
	client := job.Host.Client
	list := review.Labelled(client.DiscoveryV1().EndpointSlices("").List, discoveryv1.LabelManagedBy+"="+ours)
	return review.Ask(ctx, job.Review, "endpointslices", list, func(ctx context.Context, slice *discoveryv1.EndpointSlice) error {
		about := policy.About("discovery.k8s.io/v1", "EndpointSlice", slice, "")
		service, err := client.CoreV1().Services(slice.Namespace).Get(ctx, serviceOf(slice).Name, metav1.GetOptions{})
		switch {
		case loop.UnlessGone(err) != nil:
			return err
		case err == nil && len(service.Spec.Selector) == 0:
			job.Leave(about, "it will go stale; give Service "+service.Name+" a spec.selector, and run this again")
		default:
			job.TakeIfAlone(about, "delete it", func() error {
				return client.DiscoveryV1().EndpointSlices(slice.Namespace).Delete(ctx, slice.Name, loop.Exactly(slice))
			})
		}
		return nil
	})
}
