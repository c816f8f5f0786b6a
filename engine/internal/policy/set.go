package policy

import (
	"cmp"
	"maps"
	"slices"
	"sync"
)

// Set holds the serving revision of every module, as one chain a point.
type Set struct {
	observer Observer

	mu      sync.RWMutex
	modules map[string]*Module
	// chains holds the served points. A chain is replaced, never changed.
	chains    map[string][]*Module
	listeners map[string][]func()
	retiring  sync.WaitGroup
}

// NewSet returns an empty Set, which tells observer of every call to a module.
func NewSet(observer Observer) *Set {
	return &Set{observer: observer, modules: map[string]*Module{}, chains: map[string][]*Module{}, listeners: map[string][]func(){}}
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
	if delete(s.modules, name); m != nil {
		s.modules[name] = m
	}
	var changed []func()
	for point := range s.chains {
		if (old != nil && old.Point == point) || (m != nil && m.Point == point) {
			s.chains[point] = s.chainOf(point)
			changed = append(changed, s.listeners[point]...)
		}
	}
	s.mu.Unlock()
	if old != nil {
		s.retiring.Go(old.Close)
	}
	for _, notify := range changed {
		notify()
	}
}

func (s *Set) chainOf(point string) []*Module {
	var chain []*Module
	for _, m := range s.modules {
		if m.Point == point {
			chain = append(chain, m)
		}
	}
	slices.SortFunc(chain, func(a, b *Module) int {
		return cmp.Or(cmp.Compare(b.options.Priority, a.options.Priority), cmp.Compare(a.Name, b.Name))
	})
	return chain
}

// acquire returns a point's chain, whose modules stay open until release. They
// are counted under the lock, so no count can rise after Swap has retired one.
func (s *Set) acquire(point string) []*Module {
	s.mu.RLock()
	defer s.mu.RUnlock()
	chain := s.chains[point]
	for _, m := range chain {
		m.calls.Add(1)
	}
	return chain
}

func release(chain []*Module) {
	for _, m := range chain {
		m.calls.Done()
	}
}

// Close frees every module. Call it when nothing decides any more.
func (s *Set) Close() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, m := range s.modules {
		s.retiring.Go(m.Close)
	}
	clear(s.modules)
	clear(s.chains)
	s.retiring.Wait()
}
