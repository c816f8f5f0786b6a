package kube

import (
	"sync"

	"k8s.io/client-go/tools/cache"
)

// lowPriorityTurn gives every sixteenth turn to a low-priority key, so that a steady
// stream of events cannot delay a reload's requeues for ever.
const lowPriorityTurn = 16

type priority int

const (
	highPriority priority = iota
	lowPriority
)

// scheduler decides which of a Queue's keys gets a worker next:
//  1. Keys from Add come before keys from AddBehind.
//  2. Among those, the namespace with the fewest workers comes first. Namespaces with equally many take turns.
//  3. While one namespace has all the workers, the other namespaces share one spare worker.
//
// It is also the storage of a workqueue, which calls Touch, Push, Len and Pop under its own lock.
type scheduler[K comparable] struct {
	workers     int
	namespaceOf func(K) string
	// changed gets a signal when pick may have a new result.
	changed chan struct{}

	mu sync.Mutex
	// marks carries a key's priority from Add to the Push or Touch that it causes.
	marks     map[K]priority
	high, low *roundRobin[K]
	// inLow has the tasks in low, so that Touch can move one up.
	inLow map[K]*task[K]
	// queued counts the keys between Push and Pop.
	queued int
	// picked is the key that the next Pop returns.
	picked K
	turns  int
	// busy counts the workers in use, and workersOf counts them by namespace.
	busy      int
	workersOf map[string]int
}

func newScheduler[K comparable](workers int) *scheduler[K] {
	return &scheduler[K]{
		workers:     workers,
		namespaceOf: namespaceInKey[K],
		changed:     make(chan struct{}, 1),
		marks:       map[K]priority{},
		high:        newRoundRobin[K](),
		low:         newRoundRobin[K](),
		inLow:       map[K]*task[K]{},
		workersOf:   map[string]int{},
	}
}

// namespaceInKey returns the namespace of a cache.ObjectName. Keys of any other type all belong to the empty namespace.
func namespaceInKey[K comparable](key K) string {
	name, _ := any(key).(cache.ObjectName)
	return name.Namespace
}

func (s *scheduler[K]) signal() {
	select {
	case s.changed <- struct{}{}:
	default:
	}
}

// mark records the priority of a key that is about to be added. It never lowers a priority that is already marked.
func (s *scheduler[K]) mark(key K, p priority) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if _, marked := s.marks[key]; !marked || p == highPriority {
		s.marks[key] = p
	}
}

// takeMark returns highPriority for a key with no mark, such as one that is retried.
func (s *scheduler[K]) takeMark(key K) priority {
	p := s.marks[key]
	delete(s.marks, key)
	return p
}

func (s *scheduler[K]) Push(key K) {
	t := &task[K]{key: key, namespace: s.namespaceOf(key)}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued++
	if s.takeMark(key) == lowPriority {
		s.low.push(t)
		s.inLow[key] = t
	} else {
		s.high.push(t)
	}
	s.signal()
}

func (s *scheduler[K]) Touch(key K) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.takeMark(key)
	if t := s.inLow[key]; t != nil && p == highPriority {
		s.low.remove(t)
		delete(s.inLow, key)
		s.high.push(t)
	}
}

func (s *scheduler[K]) Len() int {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.queued
}

func (s *scheduler[K]) Pop() K {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.queued--
	return s.picked
}

func (s *scheduler[K]) hasWaiting(namespace string) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.high.backlogs[namespace] != nil || s.low.backlogs[namespace] != nil
}

// pick gives workers to the waiting tasks, in order. It resumes those that have yielded, and returns the first that has not begun.
// The caller must Pop that task's key before it picks again. The result is nil if no more tasks may have a worker.
func (s *scheduler[K]) pick() *task[K] {
	s.mu.Lock()
	defer s.mu.Unlock()
	for {
		from, t := s.next()
		if t == nil {
			return nil
		}
		from.remove(t)
		delete(s.inLow, t.key)
		s.turns++
		s.busy++
		s.workersOf[t.namespace]++

		if t.resume == nil {
			s.picked = t.key
			if s.hasSpare() {
				s.signal()
			}
			return t
		}
		close(t.resume)
		t.resume = nil
	}
}

// next returns the task whose turn it is, and the queue that it waits in. The task is nil if it may not have a worker yet.
func (s *scheduler[K]) next() (*roundRobin[K], *task[K]) {
	hasFree := s.busy < s.workers
	if !hasFree && !s.hasSpare() {
		return nil, nil
	}
	queues := []*roundRobin[K]{s.high, s.low}
	if (s.turns+1)%lowPriorityTurn == 0 {
		queues = []*roundRobin[K]{s.low, s.high}
	}
	for _, q := range queues {
		t := q.next(s.workersOf)
		if t != nil && (hasFree || s.workersOf[t.namespace] == 0) {
			return q, t
		}
	}
	return nil, nil
}

// hasSpare reports whether the spare worker is free to use. A queue with one worker has none, so it never runs two keys at once.
func (s *scheduler[K]) hasSpare() bool {
	return s.workers > 1 && s.busy == s.workers && len(s.workersOf) == 1
}

// finish frees a task's worker. The caller picks next.
func (s *scheduler[K]) finish(t *task[K]) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.freeWorker(t)
}

func (s *scheduler[K]) freeWorker(t *task[K]) {
	s.busy--
	s.workersOf[t.namespace]--
	if s.workersOf[t.namespace] == 0 {
		delete(s.workersOf, t.namespace)
	}
}

// pause frees a task's worker, and returns a channel that is closed when the task has one again. It returns nil if nothing waits.
// The task gets high priority whatever it had before, because its key's new changes wait until it has finished.
func (s *scheduler[K]) pause(t *task[K]) <-chan struct{} {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.high.isEmpty() && s.low.isEmpty() {
		return nil
	}
	s.freeWorker(t)
	t.resume = make(chan struct{})
	s.high.push(t)
	s.signal()
	return t.resume
}
