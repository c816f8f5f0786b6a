package status

import "github.com/trimtab/trimtab/engine/internal/decision"

// Report is the state that a replica publishes in its Lease.
type Report struct {
	Version int `json:"version"`
	// Host and PID let a restarted process see at once that its predecessor is dead.
	Host    string                  `json:"host"`
	PID     int                     `json:"pid"`
	Points  []string                `json:"points"`
	Modules map[string]ModuleReport `json:"modules"`
	// Settings let the commands give modules the same inputs as this replica does.
	Settings map[string]string `json:"settings,omitempty"`
	// Candidate means that the replica could lead: it has its caches and modules, and its drivers answer.
	Candidate bool `json:"candidate,omitempty"`
	// Suspects are the revisions that are doing something that might end the
	// process. If it does end, the Lease that is left behind names them.
	Suspects []string `json:"suspects,omitempty"`
}

// ModuleReport is what one replica says about one module.
type ModuleReport struct {
	// Fingerprint says which text of the ConfigMap the rest is about.
	Fingerprint string `json:"fingerprint,omitempty"`
	Observed    string `json:"observed,omitempty"`
	Active      string `json:"active,omitempty"`
	Error       string `json:"error,omitempty"`
	// Waiting is why a text that has not failed does not serve yet.
	Waiting string `json:"waiting,omitempty"`
	// Warning is about a text that loads.
	Warning string `json:"warning,omitempty"`
	// Shadow is set if the revision that serves is a shadow.
	Shadow *decision.Tally `json:"shadow,omitempty"`
}
