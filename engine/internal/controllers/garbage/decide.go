package garbage

import (
	"context"
	"fmt"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

func (c *Controller) decide(ctx context.Context, it *item, obj metav1.Object) (none decision.Decision[sdk.GarbageCollectAnswer], _ error) {
	in := &sdk.GarbageCollectInput{Object: sdk.Dependent{Meta: view.MetaOf(it.kind.Name(), obj), Resource: it.kind.Name()}}
	if it.namespace != "" {
		namespace, err := c.namespaces.Get(ctx, it.namespace)
		if err != nil {
			return none, err
		}
		in.Namespace = new(view.Meta(namespace))
	}
	for _, ref := range it.owners {
		in.Owners = append(in.Owners, sdk.Reference{Kind: ref.Kind, Name: ownerName(ref)})
	}
	return c.point.Decide(ctx, decision.Question[sdk.GarbageCollectInput, sdk.GarbageCollectAnswer]{
		Subject: it.subject(),
		Input:   in,
		Guard:   func(a *sdk.GarbageCollectAnswer) error { return view.CheckSeconds("afterSeconds", a.AfterSeconds) },
		Effect: func(a *sdk.GarbageCollectAnswer) decision.Outcome {
			if ptr.Deref(a.Keep, false) {
				return decision.Outcome{"deleted": "never"}
			}
			return decision.Outcome{"deleted": fmt.Sprintf("after %ds", ptr.Deref(a.AfterSeconds, 0))}
		},
	})
}
