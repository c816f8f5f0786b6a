package policy

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"sync"
)

// Set holds the serving revision of every module, as one chain a point.
type Set struct {
	observer Observer
	compared func(Trial)
	trial    *trial

	mu      sync.RWMutex
	modules map[string]*Module
	shadows map[string]*shadow
	// chains holds the served points. A chain is replaced, never changed.
	chains    map[string]chain
	listeners map[string][]listener
	retiring  sync.WaitGroup
	// lacking has the modules that should serve and do not, with their points.
	lacking map[string]lack
}

// NewSet returns an empty Set, which tells observer of every call to a module.
func NewSet(observer Observer) *Set {
	return &Set{
		observer: observer, compared: func(Trial) {}, modules: map[string]*Module{}, shadows: map[string]*shadow{},
		chains: map[string]chain{}, listeners: map[string][]listener{}, lacking: map[string]lack{},
	}
}

type chain struct {
	active  []*Module
	shadows []*shadow
}

type listener struct {
	notify  func()
	shadows bool
}

func (s *Set) listen(point string, l listener) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.listeners[point] = append(s.listeners[point], l)
}

// Served lists the points that a controller has asked for with Serve.
func (s *Set) Served() []string {
	s.mu.RLock()
	defer s.mu.RUnlock()
	return slices.Sorted(maps.Keys(s.chains))
}

// Swap makes m the serving revision of the module called name; nil unloads it.
// The Set closes the old revision once its calls in flight have ended.
func (s *Set) Swap(name string, m *Module) {
	s.mu.Lock()
	old := s.modules[name]
	s.retire(name)
	if m != nil {
		if s.modules[name] = m; m.options.Shadow {
			s.shadows[name] = s.startShadow(m)
		}
	}
	var changed []func()
	for point := range s.chains {
		on := func(m *Module) bool { return m != nil && m.Point == point }
		if !on(old) && !on(m) {
			continue
		}
		s.chains[point] = s.chainOf(point)
		for _, l := range s.listeners[point] {
			if l.shadows || (on(old) && !old.options.Shadow) || (on(m) && !m.options.Shadow) {
				changed = append(changed, l.notify)
			}
		}
	}
	s.mu.Unlock()
	for _, notify := range changed {
		notify()
	}
}

// retire is called with the lock held.
func (s *Set) retire(name string) {
	if w := s.shadows[name]; w != nil {
		w.stop()
	} else if old := s.modules[name]; old != nil {
		s.retiring.Go(old.Close)
	}
	delete(s.modules, name)
	delete(s.shadows, name)
}

type lack struct {
	point string
	why   error
}

// Lack stops all decisions on a point, whatever onError says, while a module
// that serves on other replicas cannot here. A nil why ends that.
func (s *Set) Lack(name, point string, why error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if delete(s.lacking, name); why != nil {
		s.lacking[name] = lack{point, fmt.Errorf("this replica lacks module %s: %w", name, why)}
	}
}

// lacks is called with the lock held.
func (s *Set) lacks(point string) error {
	for _, l := range s.lacking {
		if l.point == point {
			return l.why
		}
	}
	return nil
}

func (s *Set) chainOf(point string) (c chain) {
	for name, m := range s.modules {
		switch {
		case m.Point != point:
		case m.options.Shadow:
			c.shadows = append(c.shadows, s.shadows[name])
		default:
			c.active = append(c.active, m)
		}
	}
	slices.SortFunc(c.active, inOrder)
	return c
}

func inOrder(a, b *Module) int {
	return cmp.Or(cmp.Compare(b.options.Priority, a.options.Priority), cmp.Compare(a.seat(), b.seat()))
}

// acquire returns a point's chain, whose modules stay open until release. They
// are counted under the lock, so no count can rise after Swap has retired one.
func (s *Set) acquire(point string) (chain, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if err := s.lacks(point); err != nil {
		return chain{}, err
	}
	c := s.chains[point]
	for _, m := range c.active {
		m.calls.Add(1)
	}
	return c, nil
}

func release(chain []*Module) {
	for _, m := range chain {
		m.calls.Done()
	}
}

// Close frees every module. Call it when nothing decides any more.
func (s *Set) Close() {
	s.mu.Lock()
	for name := range s.modules {
		s.retire(name)
	}
	clear(s.chains)
	s.mu.Unlock()
	s.retiring.Wait()
}
