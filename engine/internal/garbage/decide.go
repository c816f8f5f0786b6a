package garbage

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/loop"
	"github.com/trimtab/trimtab/engine/internal/policy"
	"github.com/trimtab/trimtab/engine/internal/view"
	"github.com/trimtab/trimtab/sdk"
)

// ownerless is the annotation that carries a delay across restarts.
type ownerless struct {
	Version int       `json:"version"`
	Since   time.Time `json:"since"`
	// Of is the object and then its owners, so that a copy, or new owners, start anew.
	Of []types.UID `json:"of"`
}

// consult reports whether the modules hold back an object that is due.
func (c *Controller) consult(ctx context.Context, it *item) (_ loop.Result, held bool, err error) {
	if c.point.Empty() {
		return loop.Result{}, false, nil
	}
	// The caches keep no labels.
	obj, err := c.live(ctx, it)
	if obj == nil {
		return loop.Result{}, true, err
	} else if obj.ResourceVersion != it.version {
		return loop.Result{}, true, apierrors.NewConflict(it.kind.GroupResource(), it.name, errors.New("the cache is behind"))
	}
	decision, err := c.decide(ctx, it, obj)
	if err != nil {
		return loop.Result{}, true, err
	}
	if ptr.Deref(decision.Answer.Keep, false) {
		if err = c.setOwners(ctx, it, nil); err == nil {
			c.event(it, corev1.EventTypeNormal, "Kept", "its owners are gone, and it stays%.800s", policy.Credit(decision.By))
		}
		return loop.Result{}, true, err
	}
	delay, now := view.Seconds(decision.Answer.AfterSeconds), c.host.Clock.Now()
	if delay == 0 {
		return loop.Result{}, false, nil
	}
	fresh, record := ownerless{1, now.UTC(), []types.UID{it.uid}}, ownerless{}
	for _, ref := range it.owners {
		fresh.Of = append(fresh.Of, ref.UID)
	}
	if json.Unmarshal([]byte(obj.Annotations[view.Ownerless]), &record) != nil || record.Version != fresh.Version || !slices.Equal(record.Of, fresh.Of) {
		record = fresh
		text, _ := json.Marshal(record) // the clock's time always marshals
		if _, err := c.patch(ctx, it, change{Annotations: map[string]*string{view.Ownerless: new(string(text))}}); err != nil {
			return loop.Result{}, true, err
		}
		c.event(it, corev1.EventTypeNormal, "CollectionDelayed", "its owners are gone; it goes at %s unless its ownerReferences are removed%.800s",
			now.Add(delay).UTC().Format(time.RFC3339), policy.Credit(decision.By))
	}
	if due := record.Since.Add(delay); now.Before(due) {
		return c.host.At(due), true, nil
	}
	// An owner that was made again meanwhile has taken this for its own, where
	// with no delay it would have made a new one.
	owner, err := c.successor(ctx, it)
	if err != nil || owner == "" {
		return loop.Result{}, err != nil, err
	}
	if err = c.setOwners(ctx, it, nil); err == nil {
		c.event(it, corev1.EventTypeNormal, "Kept", "%s was made again while this was held, and may be using it, so it stays", owner)
	}
	return loop.Result{}, true, err
}

func (c *Controller) decide(ctx context.Context, it *item, obj metav1.Object) (none policy.Decision[sdk.GarbageCollectAnswer], _ error) {
	in := &sdk.GarbageCollectInput{Object: sdk.Dependent{Meta: view.MetaOf(it.kind.Name(), obj), Resource: it.kind.Name()}}
	if it.namespace != "" {
		namespace, err := c.namespaces.Get(ctx, it.namespace)
		if err != nil {
			return none, err
		}
		in.Namespace = new(view.Meta(namespace))
	}
	for _, ref := range it.owners {
		in.Owners = append(in.Owners, sdk.Reference{Kind: ref.Kind, Name: ref.Name})
	}
	return c.point.Decide(ctx, policy.Question[sdk.GarbageCollectInput, sdk.GarbageCollectAnswer]{
		Subject: it.subject(), Input: in,
		Guard: func(a *sdk.GarbageCollectAnswer) error { return view.CheckSeconds("afterSeconds", a.AfterSeconds) },
		Effect: func(a *sdk.GarbageCollectAnswer) policy.Outcome {
			if ptr.Deref(a.Keep, false) {
				return policy.Outcome{"deleted": "never"}
			}
			return policy.Outcome{"deleted": fmt.Sprintf("after %ds", ptr.Deref(a.AfterSeconds, 0))}
		},
	})
}
