package decision

import (
	"context"
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// A shadow may use shadowShare of one core, and shadowBurst at once.
	shadowShare = 0.05
	shadowBurst = time.Second
	// Past shadowSlack waiting questions, a new one replaces that about the same
	// object, since one Service's can hold megabytes. Past shadowBacklog it is dropped.
	shadowSlack, shadowBacklog = 64, 50_000
)

// Tally counts what a shadow's revision was given.
type Tally struct {
	Compared int64 `json:"compared"`
	// Differed and Failed are among those compared.
	Differed int64 `json:"differed"`
	Failed   int64 `json:"failed"`
	// Dropped are those that it had no time for.
	Dropped int64 `json:"dropped"`
}

// shadow asks one module off the decision path.
type shadow struct {
	module *Module
	wake   chan struct{}
	stop   context.CancelFunc

	mu      sync.Mutex
	waiting []*shadowTask
	newest  map[Subject]*shadowTask
	tally   Tally
}

type shadowTask struct {
	subject Subject
	try     func(context.Context) Trial
}

// startShadow is called with the Set's lock held. The worker closes the module.
func (s *Set) startShadow(m *Module) *shadow {
	ctx, stop := context.WithCancel(context.Background())
	w := &shadow{module: m, wake: make(chan struct{}, 1), stop: stop, newest: map[Subject]*shadowTask{}}
	s.retiring.Go(func() {
		defer m.Close()
		w.work(ctx, s.compared)
	})
	return w
}

// offer never blocks.
func (w *shadow) offer(subject Subject, try func(context.Context) Trial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch older := w.newest[subject]; {
	case older != nil && len(w.waiting) >= shadowSlack:
		older.try = try
		w.tally.Dropped++
	case len(w.waiting) >= shadowBacklog:
		w.tally.Dropped++
	default:
		e := &shadowTask{subject, try}
		w.waiting, w.newest[subject] = append(w.waiting, e), e
	}
	select {
	case w.wake <- struct{}{}:
	default:
	}
}

func (w *shadow) take() (try func(context.Context) Trial) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.waiting) == 0 {
		return nil
	}
	e := w.waiting[0]
	w.waiting[0], w.waiting = nil, w.waiting[1:]
	if w.newest[e.subject] == e {
		delete(w.newest, e.subject)
	}
	return e.try
}

func (w *shadow) work(ctx context.Context, compared func(Trial)) {
	burst := int(shadowBurst.Microseconds())
	budget := rate.NewLimiter(rate.Limit(shadowShare*float64(time.Second.Microseconds())), burst)
	for ctx.Err() == nil {
		try := w.take()
		if try == nil {
			select {
			case <-ctx.Done():
			case <-w.wake:
			}
			continue
		}
		start := time.Now()
		t := try(ctx)
		if ctx.Err() != nil {
			return
		}
		compared(t)
		w.mu.Lock()
		if w.tally.Compared++; t.Changes() != nil {
			w.tally.Differed++
		}
		if t.Call.Err != nil {
			w.tally.Failed++
		}
		w.mu.Unlock()
		for owed := int(time.Since(start).Microseconds()); owed > 0; owed -= burst {
			_ = budget.WaitN(ctx, min(owed, burst)) // it fails only when ctx ends
		}
	}
}

// OnComparison calls compared, off the decision path, after each call to a
// shadow. Call it before any module is loaded.
func (s *Set) OnComparison(compared func(Trial)) { s.compared = compared }

// Tallies returns each shadow's counts, by name.
func (s *Set) Tallies() map[string]Tally {
	s.mu.RLock()
	defer s.mu.RUnlock()
	all := map[string]Tally{}
	for name, w := range s.shadows {
		w.mu.Lock()
		all[name] = w.tally
		w.mu.Unlock()
	}
	return all
}
