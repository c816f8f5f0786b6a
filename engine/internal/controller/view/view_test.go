package view

import (
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/sdk"
)

func TestMetaHidesBookkeepingAndLeavesTheObjectAlone(t *testing.T) {
	obj := &metav1.ObjectMeta{
		Name: "a", Namespace: "b", UID: "c", CreationTimestamp: metav1.Date(2025, 1, 1, 1, 0, 0, 0, time.FixedZone("", 3600)),
		Annotations: map[string]string{"trimtab.dev/iops": "1", DecidedBy: "[]", corev1.LastAppliedConfigAnnotation: "{}"},
	}
	want := sdk.Meta{
		Name:              "a",
		Namespace:         "b",
		UID:               "c",
		CreationTimestamp: "2025-01-01T00:00:00Z",
		Annotations:       map[string]string{"trimtab.dev/iops": "1"},
	}
	if diff := cmp.Diff(want, Meta(obj)); diff != "" {
		t.Error(diff)
	}
	if len(obj.Annotations) != 3 {
		t.Errorf("the object now has %v", obj.Annotations)
	}
}
