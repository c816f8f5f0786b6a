package namespace

import (
	"context"
	"encoding/json"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/controller/hold"
)

// holdAnnotation records how long the emptying of a deleted namespace is postponed.
//
//trimtab:hidden
const holdAnnotation = "trimtab.dev/hold"

// record is the holdAnnotation.
type record struct {
	Version int `json:"version"`
	// Of is the namespace's UID, so that a copy of the annotation on another namespace has no effect.
	Of    types.UID   `json:"of"`
	Holds []hold.Hold `json:"holds"`
}

func holdsOf(ns *corev1.Namespace) []hold.Hold {
	var stored record
	if json.Unmarshal([]byte(ns.Annotations[holdAnnotation]), &stored) != nil || stored.Of != ns.UID {
		return nil
	}
	return stored.Holds
}

// storeHolds writes the holds to the annotation, and updates ns in place. It uses the status subresource,
// which can change annotations too, so that the engine needs no permission to edit namespaces.
func (c *Controller) storeHolds(ctx context.Context, ns *corev1.Namespace, holds []hold.Hold) error {
	if hold.Equal(holdsOf(ns), holds) {
		return nil
	}
	delete(ns.Annotations, holdAnnotation)
	if len(holds) > 0 {
		text, _ := json.Marshal(record{Version: 1, Of: ns.UID, Holds: holds}) // times from JSON or the clock always marshal
		metav1.SetMetaDataAnnotation(&ns.ObjectMeta, holdAnnotation, string(text))
	}
	return c.writeStatus(ctx, ns)
}

// writeStatus writes the status, and replaces *ns with the stored namespace.
func (c *Controller) writeStatus(ctx context.Context, ns *corev1.Namespace) error {
	written, err := c.host.Client.CoreV1().Namespaces().UpdateStatus(ctx, ns, metav1.UpdateOptions{})
	if err != nil {
		return c.host.ReportRefusal(ns, "write the namespace's status", err)
	}
	*ns = *written
	return nil
}
