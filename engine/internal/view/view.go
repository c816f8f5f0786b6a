// Package view makes the parts of a module's input that all points share.
package view

import (
	"maps"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/sdk"
)

// DecidedBy is the annotation in which an object that was decided once names
// the modules, their revisions and their reasons, as a JSON list.
const DecidedBy = "trimtab.dev/decided-by"

// Meta returns what modules see of an object's metadata. It shares the object's
// maps where it can, so neither may be changed.
func Meta(obj metav1.Object) sdk.Meta {
	meta := sdk.Meta{
		Name: obj.GetName(), Namespace: obj.GetNamespace(), UID: string(obj.GetUID()),
		Labels: obj.GetLabels(), Annotations: obj.GetAnnotations(),
	}
	if created := obj.GetCreationTimestamp(); !created.IsZero() {
		meta.CreationTimestamp = created.UTC().Format(time.RFC3339)
	}
	for _, hidden := range [...]string{corev1.LastAppliedConfigAnnotation, DecidedBy} {
		if _, ok := meta.Annotations[hidden]; ok {
			meta.Annotations = maps.Clone(meta.Annotations)
			delete(meta.Annotations, hidden)
		}
	}
	return meta
}
