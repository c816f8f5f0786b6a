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

	mu      sync.RWMutex
	modules map[string]*Module
	// chains holds the served points. A chain is replaced, never changed.
	chains    map[string][]*Module
	listeners map[string][]func()
	retiring  sync.WaitGroup
	// lacking has the modules that should serve and do not, with their points.
	lacking map[string]lack
}

// NewSet returns an empty Set, which tells observer of every call to a module.
func NewSet(observer Observer) *Set {
	return &Set{observer: observer, modules: map[string]*Module{}, chains: map[string][]*Module{}, listeners: map[string][]func(){}, lacking: map[string]lack{}}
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
func (s *Set) acquire(point string) ([]*Module, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	if err := s.lacks(point); err != nil {
		return nil, err
	}
	chain := s.chains[point]
	for _, m := range chain {
		m.calls.Add(1)
	}
	return chain, nil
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
