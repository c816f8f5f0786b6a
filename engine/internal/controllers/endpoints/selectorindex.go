package endpoints

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/tools/cache"
)

// selectorIndex knows which pods each served Service selects. A pod's event looks only
// at the Services that are filed under one of its labels.
type selectorIndex struct {
	pods cache.Indexer

	mu       sync.Mutex
	listings map[cache.ObjectName]*indexedService
	filed    map[labelKey][]*indexedService
}

// labelKey holds selectors that need this label. With no key, they need none.
type labelKey struct{ namespace, key, value string }

type indexedService struct {
	key      cache.ObjectName
	selector labels.Selector
	text     string
	drawers  []labelKey
	// pods are sorted cache keys, under the selectorIndex's lock.
	pods []string

	// waiting is set while the slices' cache may be behind our writes.
	waiting, lacksNode, auto atomic.Bool

	// Only the Service's worker uses these.
	staleSince    time.Time
	hintsNote     string
	modulesNote   string
	addressesNote string
	// reportedVersion is the Service's resourceVersion at its last InvalidSelector Event.
	reportedVersion string
}

func newSelectorIndex() *selectorIndex {
	return &selectorIndex{listings: map[cache.ObjectName]*indexedService{}, filed: map[labelKey][]*indexedService{}}
}

// list returns a Service's pods by name. It scans the namespace only for a new selector.
func (r *selectorIndex) list(key cache.ObjectName, selector labels.Selector) (*indexedService, []*corev1.Pod) {
	r.mu.Lock()
	defer r.mu.Unlock()
	l := r.listings[key]
	if text := selector.String(); l == nil || l.text != text {
		r.unfile(key)
		l = &indexedService{key: key, selector: selector, text: text}
		r.file(l)
	}
	pods := make([]*corev1.Pod, 0, len(l.pods))
	for _, name := range l.pods {
		if obj, exists, _ := r.pods.GetByKey(name); exists { // a cache's read does not fail
			pods = append(pods, obj.(*corev1.Pod))
		}
	}
	return l, pods
}

// file picks the emptiest drawers, so that a label that all Services share is avoided.
func (r *selectorIndex) file(l *indexedService) {
	requirements, _ := l.selector.Requirements()
	l.drawers = []labelKey{{namespace: l.key.Namespace}}
	fewest := -1
	for _, need := range requirements {
		if op := need.Operator(); op != operators.Equals && op != operators.DoubleEquals && op != operators.In {
			continue
		}
		var drawers []labelKey
		crowd := 0
		for value := range need.Values() {
			drawers = append(drawers, labelKey{l.key.Namespace, need.Key(), value})
			crowd += len(r.filed[drawers[len(drawers)-1]])
		}
		if fewest < 0 || crowd < fewest {
			l.drawers, fewest = drawers, crowd
		}
	}
	for _, d := range l.drawers {
		r.filed[d] = append(r.filed[d], l)
	}
	all, _ := r.pods.ByIndex(cache.NamespaceIndex, l.key.Namespace) // the index exists
	for _, obj := range all {
		if pod := obj.(*corev1.Pod); l.selector.Matches(labels.Set(pod.Labels)) {
			l.pods = append(l.pods, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(l.pods)
	r.listings[l.key] = l
}

func (r *selectorIndex) unfile(key cache.ObjectName) {
	l := r.listings[key]
	if l == nil {
		return
	}
	for _, d := range l.drawers {
		if r.filed[d] = slices.DeleteFunc(r.filed[d], func(other *indexedService) bool { return other == l }); len(r.filed[d]) == 0 {
			delete(r.filed, d)
		}
	}
	delete(r.listings, key)
}

func (r *selectorIndex) drop(key cache.ObjectName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.unfile(key)
}

func (r *selectorIndex) find(key cache.ObjectName) *indexedService {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.listings[key]
}

func (r *selectorIndex) where(wanted func(*indexedService) bool) (keys []cache.ObjectName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for key, l := range r.listings {
		if wanted(l) {
			keys = append(keys, key)
		}
	}
	return keys
}

// move notes a pod's event, and returns the Services that had it or have it.
// An event older than a scan does no harm, since the later ones follow.
func (r *selectorIndex) move(was, is *corev1.Pod) (touched []cache.ObjectName) {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, pod := range []*corev1.Pod{was, is} {
		if pod == nil {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		visit := func(d labelKey) {
			for _, l := range r.filed[d] {
				at, has := slices.BinarySearch(l.pods, name)
				selected := is != nil && l.selector.Matches(labels.Set(is.Labels))
				if selected && !has {
					l.pods = slices.Insert(l.pods, at, name)
				} else if has && !selected {
					l.pods = slices.Delete(l.pods, at, at+1)
				}
				if (has || selected) && !slices.Contains(touched, l.key) {
					touched = append(touched, l.key)
				}
			}
		}
		visit(labelKey{namespace: pod.Namespace})
		for key, value := range pod.Labels {
			visit(labelKey{pod.Namespace, key, value})
		}
	}
	return touched
}
