package namespace

import (
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

func kindNamed(resource string) kube.Kind {
	return kube.Kind{GroupVersionResource: schema.GroupVersionResource{Resource: resource}}
}

func TestPodsGoAfterWhatAModulePutsFirstAndBeforeTheRest(t *testing.T) {
	kinds := []kube.Kind{kindNamed("a"), kindNamed("b"), kindNamed("c"), kindNamed("pods")}
	for want, answer := range map[string]sdk.NamespaceDeleteAnswer{
		"pods | a b c":     {},
		"c | a | pods | b": {First: []string{"c", "a"}},
		"c a | pods | b":   {First: []string{"c", "a"}, Together: new(true)},
		"pods | a | b c":   {First: []string{"pods", "a", "a"}},
	} {
		var got []string
		for _, stage := range stages(kinds, &answer) {
			var names []string
			for _, kind := range stage {
				names = append(names, kind.Name())
			}
			got = append(got, strings.Join(names, " "))
		}
		if strings.Join(got, " | ") != want {
			t.Errorf("got %q, want %s", got, want)
		}
	}
}

func TestOnlyKubernetesOwnFinalizersLetALaterStageBegin(t *testing.T) {
	for _, c := range []struct {
		resource, finalizers string
		want                 bool
	}{
		{"persistentvolumeclaims", "kubernetes.io/pvc-protection", true},
		{"persistentvolumeclaims", "kubernetes.io/pvc-protection example.com/backup", false},
		{"configmaps", "foregroundDeletion", true},
		{"configmaps", "", false},
		{"pods", "foregroundDeletion", false},
	} {
		if got := waitsForLaterStage(kindNamed(c.resource), &metav1.ObjectMeta{Finalizers: strings.Fields(c.finalizers)}); got != c.want {
			t.Errorf("%+v: got %t", c, got)
		}
	}
}

func TestAConditionKeepsItsTimeUntilItsStatusChanges(t *testing.T) {
	var status corev1.NamespaceStatus
	start := time.Now()
	for _, step := range []struct {
		second, pods int
		changed      bool
		since        int
	}{{0, 2, true, 0}, {1, 2, false, 0}, {2, 1, true, 0}, {3, 0, true, 3}} {
		left := &remaining{}
		if step.pods > 0 {
			left.objects = map[string]int{"pods": step.pods}
		}
		changed := setConditions(&status, left, start.Add(time.Duration(step.second)*time.Second))
		i := slices.IndexFunc(status.Conditions, func(c corev1.NamespaceCondition) bool { return c.Type == corev1.NamespaceContentRemaining })
		got := status.Conditions[i]
		since := int(got.LastTransitionTime.Sub(start).Seconds())
		if changed != step.changed || since != step.since || (got.Status == corev1.ConditionTrue) != (step.pods > 0) {
			t.Errorf("%+v: changed is %t, and the condition %+v", step, changed, got)
		}
	}
}

func TestACopyOfTheAnnotationHoldsNothing(t *testing.T) {
	ns := &corev1.Namespace{
		ObjectMeta: metav1.ObjectMeta{
			UID:         "a",
			Annotations: map[string]string{holdAnnotation: `{"version":1,"of":"a","holds":[{"module":"m"}]}`},
		},
	}
	if got := holdsOf(ns); len(got) != 1 {
		t.Errorf("the original has %v", got)
	}
	ns.UID = "b"
	if got := holdsOf(ns); got != nil {
		t.Errorf("the copy has %v", got)
	}
}
