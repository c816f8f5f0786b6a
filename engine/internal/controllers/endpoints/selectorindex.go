package endpoints

import (
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"k8s.io/apimachinery/pkg/labels"
	operators "k8s.io/apimachinery/pkg/selection"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// selectorIndex knows which pods each served Service selects. Each Service is indexed under a label
// that its selector requires, so a pod's event checks only the Services under the pod's labels.
type selectorIndex struct {
	pods kube.Lister[*kube.Pod]

	mu       sync.Mutex
	services map[cache.ObjectName]*indexedService
	byLabel  map[labelKey][]*indexedService
}

// labelKey is a label that a selector requires. A selector that requires no label is indexed under an empty key.
type labelKey struct{ namespace, key, value string }

type indexedService struct {
	key       cache.ObjectName
	selector  labels.Selector
	text      string
	labelKeys []labelKey
	// pods are sorted cache keys. selectorIndex.mu guards them.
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
	return &selectorIndex{pods: pods, services: map[cache.ObjectName]*indexedService{}, byLabel: map[labelKey][]*indexedService{}}
}

// list returns a Service's pods by name. It scans the namespace only for a new selector.
func (x *selectorIndex) list(key cache.ObjectName, selector labels.Selector) (*indexedService, []*kube.Pod) {
	x.mu.Lock()
	defer x.mu.Unlock()
	entry := x.services[key]
	if text := selector.String(); entry == nil || entry.text != text {
		x.removeLocked(key)
		entry = &indexedService{key: key, selector: selector, text: text}
		x.add(entry)
	}
	pods := make([]*kube.Pod, 0, len(entry.pods))
	for _, name := range entry.pods {
		if pod := x.pods.ByKey(name); pod != nil {
			pods = append(pods, pod)
		}
	}
	return entry, pods
}

// add indexes a Service and finds its pods. It picks the selector's requirement with the fewest
// Services under it, to avoid a label that all Services share. The caller holds mu.
func (x *selectorIndex) add(entry *indexedService) {
	requirements, _ := entry.selector.Requirements()
	entry.labelKeys = []labelKey{{namespace: entry.key.Namespace}}
	fewest := -1
	for _, requirement := range requirements {
		if op := requirement.Operator(); op != operators.Equals && op != operators.DoubleEquals && op != operators.In {
			continue
		}
		var labelKeys []labelKey
		load := 0
		for value := range requirement.Values() {
			labelKeys = append(labelKeys, labelKey{entry.key.Namespace, requirement.Key(), value})
			load += len(x.byLabel[labelKeys[len(labelKeys)-1]])
		}
		if fewest < 0 || load < fewest {
			entry.labelKeys = labelKeys
			fewest = load
		}
	}
	for _, label := range entry.labelKeys {
		x.byLabel[label] = append(x.byLabel[label], entry)
	}

	for _, pod := range x.pods.In(entry.key.Namespace) {
		if entry.selector.Matches(labels.Set(pod.Labels)) {
			entry.pods = append(entry.pods, pod.Namespace+"/"+pod.Name)
		}
	}
	slices.Sort(entry.pods)
	x.services[entry.key] = entry
}

func (x *selectorIndex) removeLocked(key cache.ObjectName) {
	entry := x.services[key]
	if entry == nil {
		return
	}
	for _, label := range entry.labelKeys {
		x.byLabel[label] = slices.DeleteFunc(x.byLabel[label], func(other *indexedService) bool { return other == entry })
		if len(x.byLabel[label]) == 0 {
			delete(x.byLabel, label)
		}
	}
	delete(x.services, key)
}

func (x *selectorIndex) drop(key cache.ObjectName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	x.removeLocked(key)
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

// move updates the index for a pod's event, and returns the Services that selected the pod or select it now.
// An event that is older than a Service's scan does no harm, because the later events follow it.
func (x *selectorIndex) move(was, is *kube.Pod) (touched []cache.ObjectName) {
	x.mu.Lock()
	defer x.mu.Unlock()
	for _, pod := range []*kube.Pod{was, is} {
		if pod == nil {
			continue
		}
		name := pod.Namespace + "/" + pod.Name
		visit := func(label labelKey) {
			for _, entry := range x.byLabel[label] {
				at, has := slices.BinarySearch(entry.pods, name)
				selected := is != nil && entry.selector.Matches(labels.Set(is.Labels))
				if selected && !has {
					entry.pods = slices.Insert(entry.pods, at, name)
				} else if has && !selected {
					entry.pods = slices.Delete(entry.pods, at, at+1)
				}
				if (has || selected) && !slices.Contains(touched, entry.key) {
					touched = append(touched, entry.key)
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
