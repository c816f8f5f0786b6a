package quota

import (
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	// A charge whose object has not come after quietFor is taken to have failed.
	// In a namespace that is never quiet, that is done each longestFlight.
	quietFor, longestFlight = 2 * time.Second, 30 * time.Second
)

// inFlight estimates what the API server's own admission has charged to a
// ResourceQuota for objects that the cache lacks. To erase that would let
// others overshoot, and each such write could fail somebody's create.
type inFlight struct {
	// known is status.used as last read or written; nil at first.
	known corev1.ResourceList
	// balance is the charges less the arrivals, which may be seen first.
	balance     corev1.ResourceList
	first, last time.Time
}

// advance returns the estimate, and when it runs out.
func (f *inFlight) advance(used, arrived corev1.ResourceList, now time.Time) (corev1.ResourceList, time.Time) {
	if !f.first.IsZero() && !now.Before(f.end()) {
		f.balance, f.first = nil, time.Time{}
	}
	var charged corev1.ResourceList
	if f.known != nil {
		charged = excess(used, f.known)
	}
	if f.known = quotav1.Add(used, nil); len(charged)+len(arrived) > 0 {
		f.balance, f.first, f.last = quotav1.Subtract(quotav1.Add(f.balance, charged), arrived), kube.Earlier(f.first, now), now
	}
	if f.first.IsZero() {
		return nil, time.Time{}
	}
	return excess(f.balance, nil), f.end()
}

func (f *inFlight) end() time.Time {
	return kube.Earlier(f.last.Add(quietFor), f.first.Add(longestFlight))
}

// syncResourceQuota writes a ResourceQuota's status, in the place of the stock controller.
func (p *namespaceSync) syncResourceQuota(ctx context.Context, q *corev1.ResourceQuota, a *quotaState) error {
	ready, held := p.count(ctx, a, q, &q.Spec)
	if !ready {
		return held
	}
	reference := &corev1.ObjectReference{APIVersion: "v1", Kind: "ResourceQuota", Namespace: q.Namespace, Name: q.Name, UID: q.UID}
	p.warn(reference, a, p.keyWarnings(a))
	unseen, until := a.inFlight.advance(q.Status.Used, a.ledger.arrived, p.now)
	a.ledger.arrived = nil
	p.requeueAt(until)

	used, ours := planUsed(q, a.ledger, unseen)
	if quotav1.Equals(q.Status.Hard, q.Spec.Hard) && quotav1.Equals(q.Status.Used, used) && ours == q.Annotations[view.ChargedKeys] {
		return held
	}
	written, err := p.writeResourceQuota(ctx, q, corev1.ResourceQuotaStatus{Hard: q.Spec.Hard, Used: used}, ours)
	if apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
		return held // the newer version's event brings us back
	} else if err == nil {
		a.inFlight.known = quotav1.Add(written.Status.Used, nil)
		p.resourceQuotas.Mutation(written)
	}
	return errors.Join(held, p.host.ReportRefusal(reference, "write the status of ResourceQuota "+q.Name, err))
}

// planUsed returns status.used, and the value of the annotation view.ChargedKeys.
func planUsed(q *corev1.ResourceQuota, l *ledger, unseen corev1.ResourceList) (corev1.ResourceList, string) {
	var before chargedKeys
	_ = json.Unmarshal([]byte(q.Annotations[view.ChargedKeys]), &before) // with none, or a damaged one, no key is known to be ours
	used := l.used(unseen, q.Status.Used)
	var ours []string
	for key, amount := range used {
		if kindOf(key) == "" {
			if charged := l.sum[key]; charged.IsZero() && !slices.Contains(before.Keys, string(key)) {
				if theirs, had := q.Status.Used[key]; had {
					used[key] = theirs
				} else {
					delete(used, key)
				}
				continue
			}
			ours = append(ours, string(key))
		}
		if mustBeWhole(key) {
			amount.RoundUp(0)
			used[key] = amount
		}
	}
	if ours == nil {
		return used, ""
	}
	slices.Sort(ours)
	text, _ := json.Marshal(chargedKeys{1, ours}) // strings always marshal
	return used, string(text)
}

type chargedKeys struct {
	Version int      `json:"version"`
	Keys    []string `json:"keys"`
}

// writeResourceQuota has the version that was read as a precondition, since the
// API server's admission writes the same status.
func (p *namespaceSync) writeResourceQuota(ctx context.Context, q *corev1.ResourceQuota, next corev1.ResourceQuotaStatus, ours string) (*corev1.ResourceQuota, error) {
	type replacement struct {
		Directive string `json:"$patch"`
		corev1.ResourceQuotaStatus
	}
	meta := kube.MetaPatch{ResourceVersion: q.ResourceVersion, Annotations: map[string]*string{view.ChargedKeys: view.Optional(ours)}}
	return kube.PatchStatus(ctx, p.host.Client.CoreV1().ResourceQuotas(q.Namespace), q.Name, meta, replacement{"replace", next})
}
