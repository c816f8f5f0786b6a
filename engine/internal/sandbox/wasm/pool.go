package wasm

import (
	"context"
	"fmt"
	"sync"

	"github.com/trimtab/trimtab/engine/internal/sandbox/guest"
)

// pool is a guest.Program: instances of one code with one text of settings.
type pool struct {
	code     *Code
	settings []byte
	print    func(string)
	// slots holds a token for each call in flight.
	slots chan struct{}

	mu   sync.Mutex
	idle []*instance
}

// Decide waits for a free slot. The wait does not count against the call's time budget.
func (p *pool) Decide(ctx context.Context, in guest.Input) (answer string, err error) {
	select {
	case p.slots <- struct{}{}:
		defer func() { <-p.slots }()
	case <-ctx.Done():
		return "", ctx.Err()
	}
	inst := p.takeIdle()
	if inst == nil {
		if inst, err = p.start(ctx); err != nil {
			return "", fmt.Errorf("%s: %w", p.code.file, err)
		}
	}
	if answer, err = inst.decide(ctx, in); err != nil {
		// Discard the instance. After a trap its state may be corrupt, even if dozens of later calls would succeed.
		inst.close()
		return "", fmt.Errorf("%s: %w", p.code.file, err)
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.idle = append(p.idle, inst)
	return answer, nil
}

func (p *pool) start(ctx context.Context) (*instance, error) {
	inst, err := p.code.instantiate(ctx, p.print)
	if err != nil {
		return nil, err
	}
	if err := inst.configure(ctx, p.settings); err != nil {
		inst.close()
		return nil, err
	}
	return inst, nil
}

// takeIdle prefers the instance used last, whose memory is in the CPU's cache.
func (p *pool) takeIdle() *instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == 0 {
		return nil
	}
	last := len(p.idle) - 1
	inst := p.idle[last]
	p.idle[last], p.idle = nil, p.idle[:last]
	return inst
}

func (p *pool) Close() {
	r := p.code.runtime
	r.mu.Lock()
	delete(r.pools, p)
	r.mu.Unlock()
	for inst := p.takeIdle(); inst != nil; inst = p.takeIdle() {
		inst.close()
	}
}
