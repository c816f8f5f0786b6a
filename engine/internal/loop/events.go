package loop

import (
	"errors"
	"fmt"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"
)

// ReportRefusal takes the error of a write, and returns it with the action, such as "delete the pod".
// If the API server refused the write, the object gets a WriteRefused Event with the cause.
// A conflict or a missing object gets none: that only means that a cache was behind.
func (h *Host) ReportRefusal(object runtime.Object, action string, err error) error {
	if err == nil {
		return nil
	}
	_, answered := errors.AsType[*apierrors.StatusError](err)
	routine := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	if answered && !routine {
		h.Events.Eventf(object, corev1.EventTypeWarning, "WriteRefused", "cannot %s: %v", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
