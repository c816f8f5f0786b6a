package kube

import "sync"

// fairShare makes every sixteenth Pop take a low-priority key, so that a steady
// stream of events cannot delay a reload's requeues for ever.
const fairShare = 16

// These are the values of mark's argument.
const (
	highPriority = false
	lowPriority  = true
)

// priorityQueue orders a workqueue: keys from Add come first, and keys from AddBehind after them.
// The workqueue calls Touch, Push, Len and Pop under its own lock.
type priorityQueue[K comparable] struct {
	fresh []K
	// slow holds the low-priority keys in order. It may also hold keys that have since moved to fresh.
	// waiting has only those that have not moved.
	slow    []K
	waiting map[K]struct{}
	pops    int

	mu sync.Mutex
	// behind carries a key's priority from Add to the Push or Touch that it causes.
	behind map[K]bool
}

func newPriorityQueue[K comparable]() *priorityQueue[K] {
	return &priorityQueue[K]{waiting: map[K]struct{}{}, behind: map[K]bool{}}
}

// mark records the priority of a key that is about to be added. It never lowers a priority that is already marked.
func (q *priorityQueue[K]) mark(key K, behind bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if _, marked := q.behind[key]; !marked || !behind {
		q.behind[key] = behind
	}
}

func (q *priorityQueue[K]) takeMark(key K) (behind bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	behind = q.behind[key]
	delete(q.behind, key)
	return behind
}

func (q *priorityQueue[K]) Push(key K) {
	behind := q.takeMark(key)
	if behind {
		q.slow = append(q.slow, key)
		q.waiting[key] = struct{}{}
	} else {
		q.fresh = append(q.fresh, key)
	}
}

func (q *priorityQueue[K]) Touch(key K) {
	behind := q.takeMark(key)
	if _, slow := q.waiting[key]; slow && !behind {
		q.fresh = append(q.fresh, key)
		q.leaveSlow(key)
	}
}

func (q *priorityQueue[K]) leaveSlow(key K) {
	delete(q.waiting, key)
	if len(q.waiting) == 0 {
		q.slow = nil
	}
}

func (q *priorityQueue[K]) Len() int { return len(q.fresh) + len(q.waiting) }

func (q *priorityQueue[K]) Pop() (key K) {
	q.pops++
	if len(q.waiting) == 0 || (len(q.fresh) > 0 && q.pops%fairShare != 0) {
		key, q.fresh = q.fresh[0], q.fresh[1:]
		return key
	}
	for {
		key, q.slow = q.slow[0], q.slow[1:]
		if _, ok := q.waiting[key]; ok {
			q.leaveSlow(key)
			return key
		}
	}
}
