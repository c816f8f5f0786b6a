package kube

import (
	"maps"
	"sync"
)

// Problems are the faults in a replica's surroundings that only an operator can mend.
// Each message says how. The commands read them from the replica's Lease.
type Problems struct {
	// Webhook says why the API server cannot reach the webhooks.
	Webhook string
	// Stock has a message for each controller in --replace whose stock counterpart runs.
	Stock map[string]string
}

// problemReporter holds the present Problems.
type problemReporter struct {
	mu      sync.Mutex
	present Problems
	changed func(Problems)
}

// OnProblems calls changed with the Problems each time that one is set. changed must not block.
// Call OnProblems before any cache or controller starts.
func (h *Host) OnProblems(changed func(Problems)) { h.problems.changed = changed }

// SetWebhookProblem sets Problems.Webhook. An empty message means that there is no problem.
func (h *Host) SetWebhookProblem(message string) {
	h.problems.edit(func(p *Problems) { p.Webhook = message })
}

func (r *problemReporter) setStock(controller, message string) {
	r.edit(func(p *Problems) {
		// The map is replaced, because the receiver of changed keeps the old one.
		stock := map[string]string{}
		maps.Copy(stock, p.Stock)
		stock[controller] = message
		if message == "" {
			delete(stock, controller)
		}
		p.Stock = stock
	})
}

func (r *problemReporter) edit(change func(*Problems)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	change(&r.present)
	if r.changed != nil {
		r.changed(r.present)
	}
}
