package lifecycle

import "time"

// UnloadDelay lets a tool delete a ConfigMap and create it again without a moment in which the module is missing.
const UnloadDelay = 10 * time.Second

// deletedHistoryLife is how long a deleted module's history is kept. If the module is
// recreated with a broken text in that time, its last good revision serves.
const deletedHistoryLife = 24 * time.Hour

// retire starts a pass for a module that has no ConfigMap. The module is unloaded when that has lasted for UnloadDelay.
// A replica that starts meanwhile stays blocked until then: it cannot tell whether the module is about to be
// recreated, or was deleted long ago.
func (t *transition) retire() Step {
	// A module that never loaded has no history, but may be holding every deletion at its point.
	wasSeen := t.state.Serving != nil || t.state.Attempt.Fingerprint != ""
	hasLiveHistory := t.seen.HistoryExists && !t.seen.History.IsDeleted()
	if !wasSeen && !hasLiveHistory {
		return t.expireHistory()
	}
	if t.state.MissingSince.IsZero() {
		t.state.MissingSince = t.seen.Now
	}
	if due := t.state.MissingSince.Add(UnloadDelay); t.seen.Now.Before(due) {
		return Step{Action: Wait, Until: due}
	}
	return Step{Action: ConfirmGone}
}

// expireHistory marks the history of a deleted module, and deletes it deletedHistoryLife later.
func (t *transition) expireHistory() Step {
	h := t.seen.History
	switch {
	case !t.seen.HistoryExists:
		return t.forget()
	case h == nil:
		// A damaged history is of no use to a module that comes back.
		return Step{Action: DeleteHistory}
	case !h.IsDeleted():
		return Step{Action: MarkDeleted}
	}
	expiry := h.Deleted.Add(deletedHistoryLife)
	if !t.seen.Now.Before(expiry) {
		return Step{Action: DeleteHistory}
	}
	step := t.forget()
	step.Until = expiry
	return step
}

func (t *transition) forget() Step {
	t.state = State{}
	return Step{Action: Forget}
}
