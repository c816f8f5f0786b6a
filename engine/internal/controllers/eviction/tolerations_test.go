package eviction

import (
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func TestWhateverIsRaisedSettlesAndIsRestored(t *testing.T) {
	taints := Options{AskAhead: []string{"maintenance=soon"}}.taintsToAskAhead()
	for seed := range uint64(500) {
		random, now, pod := rand.New(rand.NewPCG(seed, 0)), time.Now(), &kube.Pod{Common: &corev1.Pod{}}
		seconds := func() *int64 {
			return []*int64{nil, new(int64(0)), new(int64(60)), new(int64(300)), new(int64(900))}[random.IntN(5)]
		}
		for range random.IntN(4) {
			key := []string{"", taints[0].Key, taints[1].Key, "other"}[random.IntN(4)]
			toleration := corev1.Toleration{
				Key:               key,
				Operator:          corev1.TolerationOpExists,
				Effect:            corev1.TaintEffectNoExecute,
				TolerationSeconds: seconds(),
			}
			pod.Common.Spec.Tolerations = append(pod.Common.Spec.Tolerations, toleration)
		}
		original := &kube.Pod{Common: pod.Common.DeepCopy()}
		settle := func(desired []desiredToleration, present []corev1.Taint) {
			for round := range 4 {
				plan := planTolerations(pod, desired, present, "trimtab", now)
				if round == 3 && (plan.annotation != pod.Annotations[tolerationsAnnotation] ||
					!slices.EqualFunc(plan.tolerations, pod.Common.Spec.Tolerations, sameToleration)) {
					t.Fatalf("seed %d: it never settles: %s", seed, plan.annotation)
				}
				pod.Common.Spec.Tolerations = plan.tolerations
				pod.Annotations = map[string]string{tolerationsAnnotation: plan.annotation}
				now = now.Add(liftPause)
				for _, taint := range taints {
					if !ptr.Equal(ownSeconds(original, taint), ownSeconds(pod, taint)) {
						t.Fatalf("seed %d: the pod's own toleration of %s is lost in %s", seed, taint.Key, plan.annotation)
					}
				}
			}
		}
		for range 3 {
			desired := []desiredToleration{
				{taint: taints[0], seconds: seconds()}, {taint: taints[1], seconds: seconds()}, {taint: taints[2], seconds: seconds()},
			}
			settle(desired, taints[:random.IntN(3)])
			checkStockWaits(t, seed, original, pod, desired)
		}
		settle(nil, taints[:random.IntN(3)])
		if kept := len(original.Common.Spec.Tolerations); pod.Annotations[tolerationsAnnotation] != "" ||
			!slices.EqualFunc(original.Common.Spec.Tolerations, pod.Common.Spec.Tolerations[:kept], sameToleration) {
			t.Fatalf("seed %d: not restored: %v", seed, pod.Annotations)
		}
	}
}

func checkStockWaits(t *testing.T, seed uint64, original, pod *kube.Pod, desired []desiredToleration) {
	t.Helper()
	for _, w := range desired {
		has := new(int64)
		if i := tolerationIndex(pod.Common.Spec.Tolerations, w.taint); i >= 0 {
			has = pod.Common.Spec.Tolerations[i].TolerationSeconds
		}
		if own := ownSeconds(original, w.taint); has != nil && (w.seconds == nil || own == nil || *has < max(*w.seconds, *own)) {
			t.Fatalf("seed %d: stock would wait only %d s for %s", seed, *has, w.taint.Key)
		}
	}
}

func TestEveryTolerationInUseIsLiftedAndAValueIsRaisedWhereItIs(t *testing.T) {
	pod := kube.NewPod(&corev1.Pod{Spec: corev1.PodSpec{Tolerations: []corev1.Toleration{
		{Key: "maintenance", Value: "now", Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(3))},
		{Key: "other", Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(7200))},
	}}})
	asked := withValues(Options{AskAhead: []string{"maintenance"}}.taintsToAskAhead(), pod)
	desired := []desiredToleration{{taint: asked[len(asked)-1], seconds: new(int64(3600))}}
	if got := planTolerations(pod, desired, nil, "", time.Now()).tolerations; *got[0].TolerationSeconds != 3600 {
		t.Errorf("ahead of time: %v", got)
	}
	present := []corev1.Taint{desired[0].taint, {Key: "other", Effect: corev1.TaintEffectNoExecute}}
	if got := planTolerations(pod, desired, present, "", time.Now()).tolerations; got[0].TolerationSeconds != nil ||
		got[1].TolerationSeconds != nil {
		t.Errorf("under a running timer: %v", got)
	}
}
