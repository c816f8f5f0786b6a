package store

import (
	"encoding/json"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

const (
	stateLabel       = "trimtab.dev/state"
	statusAnnotation = "trimtab.dev/status"
	// storeLabel marks the ConfigMaps and Leases that the engine keeps.
	storeLabel = "trimtab.dev/store"
)

// formatVersion is in everything that this package stores in a cluster.
const formatVersion = 1

// statusOf returns a zero Status if the annotation is missing or damaged. The annotation is then rewritten.
func statusOf(obj metav1.Object) (stored status.Status) {
	if json.Unmarshal([]byte(obj.GetAnnotations()[statusAnnotation]), &stored) != nil {
		return status.Status{}
	}
	return stored
}

// encode returns JSON. It has no error result, because these types always marshal.
func encode[T status.Status | history.History | manifest | storedReport | map[string]status.ModuleReport](value T) string {
	text, _ := json.Marshal(value)
	return string(text)
}
