//go:build node

package chart

import (
	"context"
	"fmt"
	"regexp"
	"slices"
	"sync"
	"time"
)

// term is a span of time in which a pod certainly led. The pod said so in an answer
// that arrived at from, and again to a request that was sent at until.
type term struct {
	pod         string
	from, until time.Time
}

// leaderWatch keeps asking each of a release's pods whether it leads. The Lease
// could not show two leaders, since it has room for only one name.
type leaderWatch struct {
	w       world
	release release
	stop    func()

	mu      sync.Mutex
	terms   []*term
	current map[string]*term // by pod
}

// watchLeaders returns once a pod has been seen to lead.
func (w world) watchLeaders(r release) *leaderWatch {
	w.t.Helper()
	l := &leaderWatch{w: w, release: r, current: map[string]*term{}}
	l.stop = w.repeat(100*time.Millisecond, l.askPods)
	l.awaitLeader()
	return l
}

func (l *leaderWatch) askPods(ctx context.Context) error {
	pods, err := l.w.enginePods(ctx, l.release)
	if err != nil {
		return err
	}
	var asking sync.WaitGroup
	for _, pod := range pods {
		if pod.Status.PodIP != "" {
			asking.Go(func() { l.ask(ctx, pod.Name, pod.Status.PodIP) })
		}
	}
	asking.Wait()
	return nil
}

func (l *leaderWatch) ask(ctx context.Context, pod, address string) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	sent := time.Now()
	metrics, err := fetch(ctx, "http://"+address+":8080/metrics")
	if err != nil {
		return // the pod is starting, or has ended
	}
	arrived := time.Now()
	leads := regexp.MustCompile(`(?m)^leader_election_master_status\S* 1$`).MatchString(metrics)

	l.mu.Lock()
	defer l.mu.Unlock()
	if !leads {
		delete(l.current, pod)
		return
	}
	if l.current[pod] == nil {
		l.current[pod] = &term{pod: pod, from: arrived}
		l.terms = append(l.terms, l.current[pod])
	}
	l.current[pod].until = sent
}

// awaitLeader returns once one of the pods that exist now has been seen to lead.
func (l *leaderWatch) awaitLeader() {
	l.w.t.Helper()
	began := time.Now()
	l.w.await("a pod leads", func() error {
		l.mu.Lock()
		defer l.mu.Unlock()
		if !slices.ContainsFunc(l.terms, func(t *term) bool { return t.until.After(began) }) {
			return fmt.Errorf("none does, after %d terms", len(l.terms))
		}
		return nil
	})
}

// finish is for the end of a rollout. It requires that the leader has changed, and that no two terms overlap.
func (l *leaderWatch) finish() {
	l.w.t.Helper()
	l.awaitLeader()
	l.stop()
	if first, last := l.terms[0], l.terms[len(l.terms)-1]; first.pod == last.pod {
		l.w.t.Errorf("%s led both before and after the rollout", first.pod)
	}
	for i, earlier := range l.terms {
		for _, later := range l.terms[i+1:] {
			if later.from.Before(earlier.until) {
				l.w.t.Errorf("%s led from %s, while %s led until %s", later.pod, later.from, earlier.pod, earlier.until)
			}
		}
	}
}
