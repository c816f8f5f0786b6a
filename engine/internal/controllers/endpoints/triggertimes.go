package endpoints

import (
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// triggerTimes finds when the change behind each write of a Service's slices began.
type triggerTimes struct {
	mu sync.Mutex
	// published has what the last write for each Service was based on.
	published map[cache.ObjectName]publishedTimes
}

// publishedTimes are the times that a write has already accounted for.
type publishedTimes struct {
	serviceCreated time.Time
	// readyChanged is by pod name, in Unix seconds, which is as exact as the API is.
	readyChanged map[string]int64
}

func newTriggerTimes() *triggerTimes {
	return &triggerTimes{published: map[cache.ObjectName]publishedTimes{}}
}

// next returns the earliest change of a pod's readiness since the last call, or zero if there was none.
// For a Service that is new to this process, it returns the time of its creation.
func (t *triggerTimes) next(service *corev1.Service, pods []*kube.Pod) (earliest time.Time) {
	current := publishedTimes{serviceCreated: service.CreationTimestamp.Time, readyChanged: make(map[string]int64, len(pods))}
	for _, pod := range pods {
		current.readyChanged[pod.Name] = pod.ReadyChanged.Unix()
	}

	key := cache.MetaObjectToName(service)
	t.mu.Lock()
	last, known := t.published[key]
	t.published[key] = current
	t.mu.Unlock()

	if !known {
		return current.serviceCreated
	}
	if current.serviceCreated.After(last.serviceCreated) {
		earliest = current.serviceCreated
	}
	for _, pod := range pods {
		if pod.ReadyChanged.Unix() > last.readyChanged[pod.Name] {
			earliest = kube.Earlier(earliest, pod.ReadyChanged)
		}
	}
	return earliest
}

func (t *triggerTimes) forget(key cache.ObjectName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.published, key)
}
