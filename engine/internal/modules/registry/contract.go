// Package registry turns the ConfigMaps of the engine's namespace into serving
// revisions, keeps their history, and reports their status.
//
// Every replica loads every module for itself, and reports the results in its own
// Lease. One replica combines those reports into each ConfigMap's status.
//
// In this package, a module's "text" is the current content of its ConfigMap.
// It differs from the revision that serves after a failed load or a rollback.
package registry

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	PointLabel       = "trimtab.dev/point"
	ModuleLabel      = "trimtab.dev/module"
	stateLabel       = "trimtab.dev/state"
	statusAnnotation = "trimtab.dev/status"
	// storeLabel marks the ConfigMaps and Leases that the registry keeps.
	storeLabel = "trimtab.dev/store"
)

// formatVersion is in everything that the registry stores in a cluster.
const formatVersion = 1

// State is a one-word summary of a module's status.
type State string

// The states of a module's ConfigMap.
const (
	// Pending means that a replica has yet to load the ConfigMap's text.
	Pending State = "Pending"
	// Active means that every live replica that serves the point runs the text.
	Active State = "Active"
	// Shadow is Active for a module that decides nothing.
	Shadow State = "Shadow"
	// RolledBack means that an earlier revision serves until the text changes.
	RolledBack State = "RolledBack"
	// Failed means that the text did not load. The last good revision serves.
	Failed State = "Failed"
	// Unserved means that no engine runs the point.
	Unserved State = "Unserved"
	// Superseded means that a newer ConfigMap has the same trimtab.dev/module label.
	Superseded State = "Superseded"
)

// Status is the annotation trimtab.dev/status.
type Status struct {
	Version int   `json:"version"`
	State   State `json:"state"`
	// Observed is the revision of the ConfigMap's text, and Active the one that serves.
	Observed string `json:"observed"`
	Active   string `json:"active"`
	Message  string `json:"message"`
}

// statusOf returns a zero Status if the annotation is missing or damaged. The annotation is then rewritten.
func statusOf(obj metav1.Object) (status Status) {
	if json.Unmarshal([]byte(obj.GetAnnotations()[statusAnnotation]), &status) != nil {
		return Status{}
	}
	return status
}

// encode returns JSON. It has no error result, because the registry's own types always marshal.
func encode[T Status | History | manifest | Report](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}
