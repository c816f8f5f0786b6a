package quota

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"
	quotav1 "k8s.io/apiserver/pkg/quota/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// objectKey names an object within a namespace.
type objectKey struct {
	kind kindName
	name string
}

// line is what one object cost when it was last seen.
type line struct {
	uid        types.UID
	version    string
	cost, full corev1.ResourceList
	// guessed means that a module under `hold` has never given its price.
	guessed bool
}

// ledger is one quota's running sum, so that an event costs the same however
// many objects the namespace has.
type ledger struct {
	evaluator *evaluator
	// counted has the kinds whose caches the lines came from.
	counted []*kind
	lines   map[objectKey]line
	sum     corev1.ResourceList
	// recent lets objects of one price share its lists, which are most of a line.
	recent [8]line
	// again is when to price an object anew without an event.
	again map[objectKey]time.Time
	// podOf has the ResourceClaims whose price depends on a pod, with that pod.
	podOf map[objectKey]objectKey
	// arrived is how much the full prices have risen, since its reader last cleared it.
	arrived corev1.ResourceList
}

// recount starts anew from the caches. The lines of old, which may be nil, stand
// in for objects that a module under `hold` fails on.
func recount(ctx context.Context, t *evaluator, counted []*kind, old *ledger, now time.Time) (l *ledger, held error) {
	l = &ledger{evaluator: t, counted: counted, lines: map[objectKey]line{}, sum: corev1.ResourceList{}, again: map[objectKey]time.Time{}, podOf: map[objectKey]objectKey{}}
	for _, k := range counted {
		objects, _ := k.informer.GetIndexer().ByIndex(cache.NamespaceIndex, t.namespace.Name) // the index exists
		for _, obj := range objects {
			key := objectKey{k.name, obj.(metav1.Object).GetName()}
			if old != nil {
				if was, known := old.lines[key]; known {
					l.lines[key], l.sum = was, quotav1.Add(l.sum, was.cost)
				}
			}
			held = cmp.Or(l.enter(ctx, k, key, obj.(metav1.Object), now), held)
		}
	}
	return l, held
}

// update prices the objects that have changed or are due.
func (l *ledger) update(ctx context.Context, changed []objectKey, now time.Time) (held error) {
	for key, due := range l.again {
		if now.After(due) {
			changed = append(slices.Clip(changed), key)
		}
	}
	// A change to a pod, or to one of its claims, can change which claim the pod pays for.
	affectedPods := sets.New[objectKey]()
	for _, key := range changed {
		affectedPods.Insert(key, l.podOf[key])
		held = cmp.Or(l.refresh(ctx, key, now), held)
		affectedPods.Insert(l.podOf[key])
	}
	for claim, pod := range maps.Clone(l.podOf) {
		if affectedPods.Has(pod) {
			held = cmp.Or(l.refresh(ctx, claim, now), held)
		}
	}
	return held
}

// refresh prices an object as its cache has it now.
func (l *ledger) refresh(ctx context.Context, key objectKey, now time.Time) error {
	i := slices.IndexFunc(l.counted, func(k *kind) bool { return k.name == key.kind })
	if i < 0 {
		return nil
	}
	found, _, _ := l.counted[i].informer.GetStore().GetByKey(l.evaluator.namespace.Name + "/" + key.name)
	obj, _ := found.(metav1.Object)
	return l.enter(ctx, l.counted[i], key, obj, now)
}

// enter replaces an object's line. obj is nil if it is gone.
func (l *ledger) enter(ctx context.Context, k *kind, key objectKey, obj metav1.Object, now time.Time) error {
	was := l.lines[key]
	delete(l.again, key)
	delete(l.podOf, key)
	if obj == nil {
		delete(l.lines, key)
		l.move(was.cost, nil)
		return nil
	}
	if owner := podOf(obj); owner != nil {
		l.podOf[key] = objectKey{pods, owner.Name}
	}
	p, err := l.evaluator.price(ctx, item{k.name, k.gvk(), obj, now})
	is := line{uid: obj.GetUID(), version: obj.GetResourceVersion(), cost: p.cost, full: p.full}
	if err != nil {
		if l.again[key], is.guessed = (time.Time{}), true; was.uid == is.uid {
			is.cost, is.guessed = was.cost, was.guessed
		}
	} else if pod, ok := obj.(*corev1.Pod); ok {
		if end, ends := chargedUntil(pod); ends && !now.After(end) {
			l.again[key] = end
		}
	}
	if p.skipped {
		l.again[key] = kube.Earlier(l.again[key], now.Add(decision.SkippedRetry))
	}
	if recent := slices.IndexFunc(l.recent[:], func(r line) bool { return quotav1.Equals(r.cost, is.cost) && quotav1.Equals(r.full, is.full) }); recent >= 0 {
		is.cost, is.full = l.recent[recent].cost, l.recent[recent].full
	} else {
		copy(l.recent[1:], l.recent[:])
		l.recent[0] = is
	}
	l.lines[key] = is
	l.move(was.cost, is.cost)
	if was.uid != is.uid {
		was.full = nil
	}
	l.arrived = quotav1.Add(l.arrived, excess(is.full, was.full))
	return err
}

func (l *ledger) move(from, to corev1.ResourceList) {
	if !quotav1.Equals(from, to) {
		l.sum = quotav1.Subtract(quotav1.Add(l.sum, to), from)
	}
}

// excess is how far a is above b, without zeros.
func excess(a, b corev1.ResourceList) corev1.ResourceList {
	return quotav1.RemoveZeros(quotav1.SubtractWithNonNegativeResult(a, b))
}

// used is the sum with more on top, under each key whose kind is counted. Any
// other key keeps what it had before.
func (l *ledger) used(more, before corev1.ResourceList) corev1.ResourceList {
	total, used := quotav1.Add(l.sum, more), corev1.ResourceList{}
	for key := range l.again {
		if l.lines[key].guessed {
			// An earlier leader may have known the price, so nothing goes down.
			total = quotav1.Max(total, before)
			break
		}
	}
	for key := range l.evaluator.hard {
		if of := kindOf(key); of == "" || slices.ContainsFunc(l.counted, func(k *kind) bool { return k.name == of }) {
			used[key] = total[key]
		} else if amount, had := before[key]; had {
			used[key] = amount
		}
	}
	return inFormatOf(l.evaluator.hard, used)
}

// due is when a price changes with no event, or zero.
func (l *ledger) due() (first time.Time) {
	for at := range maps.Values(l.again) {
		first = kube.Earlier(first, at)
	}
	return first
}
