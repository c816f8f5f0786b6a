package endpoints

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// selectorIndex knows which pods each served Service selects. Each Service is indexed under a label
// that its selector requires, so a pod's event checks only the Services under the pod's labels.
//
// A tenant decides how long matching takes. So selectors are matched only under their namespace's
// own lock, and event handlers never take that lock.
type selectorIndex struct {
	pods kube.Lister[*kube.Pod]

	mu       sync.Mutex
	services map[cache.ObjectName]*indexedService
	// namespaces has only those with an indexed Service.
	namespaces map[string]*namespaceIndex
}

// namespaceIndex is one namespace's part of a selectorIndex.
type namespaceIndex struct {
	// selectorIndex.mu guards serviceCount and pending.
	serviceCount int
	pending      []podChange

	mu      sync.Mutex
	byLabel map[labelKey][]*indexedService
}

// podChange is a pod's event. was is nil for a new pod, and is is nil for a deleted one.
type podChange struct{ was, is *kube.Pod }

// labelKey is a label that a selector requires. A selector that requires no label is indexed under an empty key.
type labelKey struct{ key, value string }

type indexedService struct {
	key       cache.ObjectName
	namespace *namespaceIndex
	selector  labels.Selector
	text      string
	labelKeys []labelKey
	// pods are sorted cache keys. namespaceIndex.mu guards them.
	pods []string

	// waiting is set while the slices' cache may be behind our writes.
	waiting, lacksNode, auto atomic.Bool

	// Only the Service's worker uses these.
	staleSince           time.Time
	lastHintsMessage     string
	lastModulesMessage   string
	lastAddressesMessage string
	// reportedVersion is the Service's resourceVersion at its last InvalidSelector Event.
	reportedVersion string
}

func newSelectorIndex(pods kube.Lister[*kube.Pod]) *selectorIndex {
	return &selectorIndex{pods: pods, services: map[cache.ObjectName]*indexedService{}, namespaces: map[string]*namespaceIndex{}}
}

// list returns a Service's pods by name. It scans the namespace only for a new selector. Only the Service's worker calls it.
func (x *selectorIndex) list(key cache.ObjectName, selector labels.Selector) (*indexedService, []*kube.Pod) {
	entry := x.find(key)
	if text := selector.String(); entry == nil || entry.text != text {
		entry = &indexedService{key: key, selector: selector, text: text}
		x.add(entry)
	}

	entry.namespace.mu.Lock()
	defer entry.namespace.mu.Unlock()
	pods := make([]*kube.Pod, 0, len(entry.pods))
	for _, name := range entry.pods {
		if pod := x.pods.ByKey(name); pod != nil {
			pods = append(pods, pod)
		}
	}
	return entry, pods
}

// add indexes a Service in place of its earlier entry, and finds its pods.
func (x *selectorIndex) add(entry *indexedService) {
	earlier := x.register(entry)
	n := entry.namespace
	n.mu.Lock()
	defer n.mu.Unlock()
	if earlier != nil {
		n.unlink(earlier)
	}
	n.link(entry)

	for _, pod := range x.pods.In(entry.key.Namespace) {
		if entry.selector.Matches(labels.Set(pod.Labels)) {
			entry.pods = append(entry.pods, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(entry.pods)
}

// register makes an entry the current one of its Service, and sets its namespace. It returns the earlier entry, or nil.
func (x *selectorIndex) register(entry *indexedService) (earlier *indexedService) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry.namespace = x.namespaces[entry.key.Namespace]
	if entry.namespace == nil {
		entry.namespace = &namespaceIndex{byLabel: map[labelKey][]*indexedService{}}
		x.namespaces[entry.key.Namespace] = entry.namespace
	}
	earlier = x.services[entry.key]
	if earlier == nil {
		entry.namespace.serviceCount++
	}
	x.services[entry.key] = entry
	return earlier
}

// drop forgets a Service. Only the Service's worker calls it.
func (x *selectorIndex) drop(key cache.ObjectName) {
	entry := x.find(key)
	if entry == nil {
		return
	}
	n := entry.namespace
	n.mu.Lock()
	n.unlink(entry)
	n.mu.Unlock()

	x.mu.Lock()
	defer x.mu.Unlock()
	delete(x.services, key)
	n.serviceCount--
	if n.serviceCount == 0 {
		delete(x.namespaces, key.Namespace)
	}
}

func (x *selectorIndex) find(key cache.ObjectName) *indexedService {
	x.mu.Lock()
	defer x.mu.Unlock()
	return x.services[key]
}

func (x *selectorIndex) where(wanted func(*indexedService) bool) (keys []cache.ObjectName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for key, entry := range x.services {
		if wanted(entry) {
			keys = append(keys, key)
		}
	}
	return keys
}

// note keeps a pod's change for takeChanges. It returns false if the namespace has no indexed Service.
// The change is not needed then, because the cache already has it when a later Service scans the namespace.
func (x *selectorIndex) note(namespace string, change podChange) bool {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.namespaces[namespace]
	if n == nil {
		return false
	}
	n.pending = append(n.pending, change)
	return true
}

// takeChanges returns a namespace's index, and the changes that the caller must now apply to it, in order.
func (x *selectorIndex) takeChanges(namespace string) (*namespaceIndex, []podChange) {
	x.mu.Lock()
	defer x.mu.Unlock()
	n := x.namespaces[namespace]
	if n == nil {
		return nil, nil
	}
	changes := n.pending
	n.pending = nil
	return n, changes
}

// link indexes a Service. It picks the selector's requirement with the fewest
// Services under it, to avoid a label that all Services share. The caller holds mu.
func (n *namespaceIndex) link(entry *indexedService) {
	requirements, _ := entry.selector.Requirements()
	entry.labelKeys = []labelKey{{}}
	fewest := -1
	for _, requirement := range requirements {
		if op := requirement.Operator(); op != operators.Equals && op != operators.DoubleEquals && op != operators.In {
			continue
		}
		var labelKeys []labelKey
		load := 0
		for value := range requirement.Values() {
			label := labelKey{requirement.Key(), value}
			labelKeys = append(labelKeys, label)
			load += len(n.byLabel[label])
		}
		if fewest < 0 || load < fewest {
			entry.labelKeys = labelKeys
			fewest = load
		}
	}
	for _, label := range entry.labelKeys {
		n.byLabel[label] = append(n.byLabel[label], entry)
	}
}

// unlink undoes link. The caller holds mu.
func (n *namespaceIndex) unlink(entry *indexedService) {
	for _, label := range entry.labelKeys {
		n.byLabel[label] = slices.DeleteFunc(n.byLabel[label], func(other *indexedService) bool { return other == entry })
		if len(n.byLabel[label]) == 0 {
			delete(n.byLabel, label)
		}
	}
}

// apply updates the index for a pod's change, and returns the Services that selected the pod or select it now.
// A change that is older than a Service's scan does no harm, because the later changes follow it.
func (n *namespaceIndex) apply(change podChange) sets.Set[cache.ObjectName] {
	n.mu.Lock()
	defer n.mu.Unlock()
	touched := sets.New[cache.ObjectName]()
	for _, pod := range []*kube.Pod{change.was, change.is} {
		if pod == nil {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		visit := func(label labelKey) {
			for _, entry := range n.byLabel[label] {
				if entry.update(name, change.is) {
					touched.Insert(entry.key)
				}
			}
		}
		visit(labelKey{})
		for key, value := range pod.Labels {
			visit(labelKey{key, value})
		}
	}
	return touched
}

// update adds a pod to the Service or removes it. pod is nil if it is gone. The result is whether it was or is selected.
func (entry *indexedService) update(name string, pod *kube.Pod) bool {
	at, has := slices.BinarySearch(entry.pods, name)
	selected := pod != nil && entry.selector.Matches(labels.Set(pod.Labels))
	if selected && !has {
		entry.pods = slices.Insert(entry.pods, at, name)
	} else if has && !selected {
		entry.pods = slices.Delete(entry.pods, at, at+1)
	}
	return has || selected
}
