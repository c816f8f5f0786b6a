package wasm

import (
	"fmt"

	"github.com/tetratelabs/wazero/experimental"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// memory backs one instance. It is mapped whole at the start and never moves:
// growing by copying, as wazero would, costs the host five times the size.
type memory struct {
	runtime *Runtime
	mapping []byte
	size    int64
	// refused is why the last growth failed. The guest sees only a -1, and
	// usually traps soon after.
	refused error
}

func newMemory(r *Runtime, initial uint64) (*memory, error) {
	mapping, err := mapMemory(guestMemory)
	if err != nil {
		return nil, fmt.Errorf("map memory for an instance: %w", err)
	}
	m := &memory{runtime: r, mapping: mapping}
	m.Reallocate(initial)
	if m.refused != nil {
		m.release()
		return nil, m.refused
	}
	return m, nil
}

// Allocate implements experimental.MemoryAllocator.
func (m *memory) Allocate(_, _ uint64) experimental.LinearMemory { return m }

// Reallocate implements experimental.LinearMemory.
func (m *memory) Reallocate(size uint64) []byte {
	switch {
	case size > guestMemory:
		m.refused = fmt.Errorf("it needs more than the %d MiB of memory that a guest may have", guestMemory>>20)
	case int64(size) > m.size && !m.runtime.reserve(int64(size)-m.size):
		m.refused = guest.ErrNoRoom
	default:
		m.size = max(m.size, int64(size))
		return m.mapping[:size:size]
	}
	return nil
}

// Free implements experimental.LinearMemory. wazero calls it in the middle of
// proc_exit, and not at all after a failed start, so the instance calls release.
func (m *memory) Free() {}

func (m *memory) release() {
	unmapMemory(m.mapping)
	m.runtime.used.Add(-m.size)
}
