package kube

import (
	"container/list"
	"time"
)

// task is one reconcile of a key, from when the key is queued until the reconcile returns.
type task[K comparable] struct {
	key       K
	namespace string
	// place is the task's place in its namespace's backlog, while it waits.
	place *list.Element
	// resume is set while the task waits in Yield. Closing it lets the task go on.
	resume chan struct{}
	// since is when the task last got a worker.
	since time.Time
}

// roundRobin is the queue of the waiting tasks of one priority. The namespaces take turns, and each one's tasks keep their order.
type roundRobin[K comparable] struct {
	// turns has each *backlog. The one that has waited longest is first.
	turns    list.List
	backlogs map[string]*backlog
}

// backlog has a namespace's waiting tasks. It is never empty.
type backlog struct {
	namespace string
	tasks     list.List
	turn      *list.Element
}

func newRoundRobin[K comparable]() *roundRobin[K] {
	return &roundRobin[K]{backlogs: map[string]*backlog{}}
}

func (q *roundRobin[K]) isEmpty() bool { return len(q.backlogs) == 0 }

func (q *roundRobin[K]) push(t *task[K]) {
	b := q.backlogs[t.namespace]
	if b == nil {
		b = &backlog{namespace: t.namespace}
		b.turn = q.turns.PushBack(b)
		q.backlogs[t.namespace] = b
	}
	t.place = b.tasks.PushBack(t)
}

// remove takes a task out, and sends its namespace to the end of the turns.
func (q *roundRobin[K]) remove(t *task[K]) {
	b := q.backlogs[t.namespace]
	b.tasks.Remove(t.place)
	if b.tasks.Len() > 0 {
		q.turns.MoveToBack(b.turn)
		return
	}
	q.turns.Remove(b.turn)
	delete(q.backlogs, t.namespace)
}

// next returns the first task of the namespace that has the fewest workers, or nil if no task waits.
// It stops at a namespace with no worker, so its cost depends on the workers and not on the namespaces.
func (q *roundRobin[K]) next(workersOf map[string]int) *task[K] {
	var best *backlog
	for turn := q.turns.Front(); turn != nil; turn = turn.Next() {
		b := turn.Value.(*backlog)
		if best == nil || workersOf[b.namespace] < workersOf[best.namespace] {
			best = b
		}
		if workersOf[best.namespace] == 0 {
			break
		}
	}
	if best == nil {
		return nil
	}
	return best.tasks.Front().Value.(*task[K])
}
