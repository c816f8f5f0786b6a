package kube

import "sync"

// fairShare gives every sixteenth turn to the slow lane, so that steady fresh
// events cannot hold a reload's requeues back for ever.
const fairShare = 16

// priorityQueue orders a workqueue: fresh keys first, and those added behind after.
// The workqueue calls Touch, Push, Len and Pop under its own lock.
type priorityQueue[K comparable] struct {
	fresh []K
	// slow may hold keys that have moved up; waiting has those that have not.
	slow    []K
	waiting map[K]struct{}
	turns   int

	mu sync.Mutex
	// behind carries the lane from Add to the Push or Touch that it causes.
	behind map[K]bool
}

func newPriorityQueue[K comparable]() *priorityQueue[K] {
	return &priorityQueue[K]{waiting: map[K]struct{}{}, behind: map[K]bool{}}
}

// mark never demotes a key that is already marked fresh.
func (l *priorityQueue[K]) mark(key K, behind bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if _, marked := l.behind[key]; !marked || !behind {
		l.behind[key] = behind
	}
}

func (l *priorityQueue[K]) takeMark(key K) (behind bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	behind = l.behind[key]
	delete(l.behind, key)
	return behind
}

func (l *priorityQueue[K]) Push(key K) {
	if l.takeMark(key) {
		l.slow, l.waiting[key] = append(l.slow, key), struct{}{}
	} else {
		l.fresh = append(l.fresh, key)
	}
}

func (l *priorityQueue[K]) Touch(key K) {
	behind := l.takeMark(key)
	if _, slow := l.waiting[key]; slow && !behind {
		l.fresh = append(l.fresh, key)
		l.leaveSlow(key)
	}
}

func (l *priorityQueue[K]) leaveSlow(key K) {
	if delete(l.waiting, key); len(l.waiting) == 0 {
		l.slow = nil
	}
}

func (l *priorityQueue[K]) Len() int { return len(l.fresh) + len(l.waiting) }

func (l *priorityQueue[K]) Pop() (key K) {
	l.turns++
	if len(l.waiting) == 0 || (len(l.fresh) > 0 && l.turns%fairShare != 0) {
		key, l.fresh = l.fresh[0], l.fresh[1:]
		return key
	}
	for {
		key, l.slow = l.slow[0], l.slow[1:]
		if _, ok := l.waiting[key]; ok {
			l.leaveSlow(key)
			return key
		}
	}
}
