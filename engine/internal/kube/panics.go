package kube

import (
	"fmt"
	"runtime/debug"
)

// Pure runs a step that only computes. If the step panics, Pure reports that and returns an error,
// so that one object cannot stop the work on all the others.
// The step must take no lock and change no shared state, because a panic would leave those half done.
func (h *Host) Pure(step func()) (err error) {
	defer func() {
		cause := recover()
		if cause == nil {
			return
		}
		h.panics.Inc()
		h.Log.Error("recovered from a panic; please report it", "cause", cause, "stack", string(debug.Stack()))
		err = fmt.Errorf("a fault in the engine: %v", cause)
	}()
	step()
	return nil
}
