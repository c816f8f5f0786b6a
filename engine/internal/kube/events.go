package kube

import (
	"errors"
	"fmt"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/runtime"

	"github.com/trimtab/trimtab/engine/internal/truncate"
)

// Recorder makes Events.
type Recorder interface {
	Event(object runtime.Object, kind, reason, message string)
	Eventf(object runtime.Object, kind, reason, format string, args ...any)
}

// truncatingRecorder bounds every message, so that no caller has to.
type truncatingRecorder struct{ next Recorder }

func (r truncatingRecorder) Event(object runtime.Object, kind, reason, message string) {
	r.next.Event(object, kind, reason, truncate.Text(message, truncate.Message))
}

func (r truncatingRecorder) Eventf(object runtime.Object, kind, reason, format string, args ...any) {
	r.Event(object, kind, reason, fmt.Sprintf(format, args...))
}

// spamKey gives each reason its own rate limit. With client-go's default key,
// a run of Events of one reason suppresses all the object's other Events.
func spamKey(event *corev1.Event) string {
	about := event.InvolvedObject
	return strings.Join([]string{about.Kind, about.Namespace, about.Name, string(about.UID), event.Type, event.Reason}, "/")
}

// IsRefusal reports whether the API server received a write and refused it.
// A conflict or a missing object is no refusal: it only means that a cache was stale.
func IsRefusal(err error) bool {
	_, answered := errors.AsType[*apierrors.StatusError](err)
	routine := apierrors.IsConflict(err) || apierrors.IsNotFound(err) || apierrors.IsAlreadyExists(err) ||
		apierrors.HasStatusCause(err, corev1.NamespaceTerminatingCause)
	return answered && !routine
}

// ReportRefusal wraps the error of a write with the action, such as "delete the pod".
// If the API server refused the write, the object gets a WriteRefused Event with the cause.
func (h *Host) ReportRefusal(object runtime.Object, action string, err error) error {
	if err == nil {
		return nil
	}
	if IsRefusal(err) {
		h.Events.Eventf(object, corev1.EventTypeWarning, "WriteRefused", "cannot %s: %v", action, err)
	}
	return fmt.Errorf("%s: %w", action, err)
}
