package eviction

import (
	"context"
	"encoding/json"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// liftPause lets the stock controller see a toleration without its seconds. Once
// its timer runs it ignores another number, and only this makes it start anew.
const liftPause = 2 * time.Second

// raised is a pod's annotation.
type raised struct {
	Version int `json:"version"`
	// By is the engine's namespace, so that two installations do not undo each other.
	By          string  `json:"by"`
	Tolerations []raise `json:"tolerations,omitempty"`
	// Answers are those that keep the pod longer than its own toleration, by answerKey.
	// They stand in for a module that fails, also under a new leader.
	Answers map[string][]podAnswer `json:"answers,omitempty"`
	// Lifted is when seconds were taken away for liftPause.
	Lifted time.Time `json:"lifted,omitzero"`
}

func answerKey(taint corev1.Taint) string {
	return strings.TrimSuffix(taint.Key+"="+taint.Value, "=")
}

// withAnswered adds the taints that the record has answers about. A taint can
// be lifted for a moment, and only a module's new answer may end its last one.
func (r raised) withAnswered(taints []corev1.Taint) []corev1.Taint {
	for _, answered := range slices.Sorted(maps.Keys(r.Answers)) {
		if !slices.ContainsFunc(taints, func(t corev1.Taint) bool { return answerKey(t) == answered }) {
			key, value, _ := strings.Cut(answered, "=")
			taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoExecute})
		}
	}
	return taints
}

// raise is a toleration as the engine left it, and the pod's own seconds.
type raise struct {
	corev1.Toleration
	Own int64 `json:"own"`
}

// raisesOf is empty if the annotation is damaged. What the pod has is then its own.
func raisesOf(pod *corev1.Pod) (record raised) {
	text, ok := pod.Annotations[view.Tolerations]
	if !ok || json.Unmarshal([]byte(text), &record) != nil {
		return raised{}
	}
	return record
}

// own is a toleration's seconds but for the engine. A value that somebody has
// set since is theirs.
func (r raised) own(all []corev1.Toleration, i int) *int64 {
	t := all[i]
	// Of several that differ only in their seconds, only the first is ever raised.
	first := slices.IndexFunc(all, func(other corev1.Toleration) bool { return other.MatchToleration(&t) }) == i
	for _, ours := range r.Tolerations {
		if first && ours.MatchToleration(&t) && ptr.Equal(ours.TolerationSeconds, t.TolerationSeconds) {
			return &ours.Own
		}
	}
	return t.TolerationSeconds
}

// tolerating is the index of the toleration that counts for a taint, or -1.
func tolerating(tolerations []corev1.Toleration, taint corev1.Taint) int {
	// The API server accepts the operators Lt and Gt only where they are switched on.
	return slices.IndexFunc(tolerations, func(t corev1.Toleration) bool { return t.ToleratesTaint(logr.Discard(), &taint, true) })
}

// ownSeconds is nil for ever.
func ownSeconds(pod *corev1.Pod, taint corev1.Taint) *int64 {
	i := tolerating(pod.Spec.Tolerations, taint)
	if i < 0 {
		return new(int64)
	}
	return raisesOf(pod).own(pod.Spec.Tolerations, i)
}

// alsoToleratesForEver looks past the first matching toleration, which is the only one that stock reads.
func alsoToleratesForEver(pod *corev1.Pod, taint corev1.Taint) bool {
	all := pod.Spec.Tolerations
	for i := range all {
		if all[i].TolerationSeconds == nil && tolerating(all[i:i+1], taint) == 0 && raisesOf(pod).own(all, i) == nil {
			return true
		}
	}
	return false
}

// need is how long stock must wait for a verdict to be carried out. Nil is for ever.
func (o Options) need(v podDecision) *int64 {
	switch {
	case v.never:
		return nil
	case v.method == byEvict:
		return new(v.after + int64(o.Backstop.Seconds()))
	}
	return &v.after
}

// tolerationPlan is a pod's tolerations and annotation as they should be.
type tolerationPlan struct {
	tolerations []corev1.Toleration
	annotation  string
	// again is when the plan has a second step, or zero.
	again time.Time
}

// desiredToleration is how long stock should wait under one taint.
type desiredToleration struct {
	taint   corev1.Taint
	seconds *int64
	// answers is nil unless they keep the pod longer than its own toleration.
	answers []podAnswer
}

func (o Options) desiredTolerationFor(taint corev1.Taint, v podDecision) desiredToleration {
	w := desiredToleration{taint: taint, seconds: o.need(v)}
	if w.seconds == nil || *w.seconds > v.own {
		w.answers = slices.DeleteFunc(slices.Clone(v.answers), func(a podAnswer) bool { return a.Answer == sdk.EvictionPodAnswer{} })
	}
	if o.Replace {
		// No stock controller is there to wait, so nothing is raised.
		w.seconds = new(int64)
	}
	return w
}

// planTolerations only ever raises: what is sooner, the engine does itself, under
// its brakes. present has the NoExecute taints that the node has now. It is pure.
func planTolerations(pod *corev1.Pod, desired []desiredToleration, present []corev1.Taint, by string, now time.Time) tolerationPlan {
	before, next := raisesOf(pod), slices.Clone(pod.Spec.Tolerations)
	for i := range next {
		next[i].TolerationSeconds = before.own(pod.Spec.Tolerations, i)
	}
	own := slices.Clone(next)
	for _, w := range desired {
		i := tolerating(next, w.taint)
		if i < 0 && !ptr.Equal(w.seconds, new(int64)) {
			// A toleration cannot be removed, and one of no seconds is as good as none.
			none := corev1.Toleration{Key: w.taint.Key, Operator: corev1.TolerationOpExists, Effect: w.taint.Effect, TolerationSeconds: new(int64)}
			if w.taint.Value != "" {
				none.Operator, none.Value = corev1.TolerationOpEqual, w.taint.Value
			}
			i, next, own = len(next), append(next, none), append(own, none)
		}
		if i >= 0 && next[i].TolerationSeconds != nil && (w.seconds == nil || *w.seconds > max(*next[i].TolerationSeconds, 0)) {
			next[i].TolerationSeconds = w.seconds
		}
	}

	plan, record := tolerationPlan{tolerations: next}, raised{Version: recordVersion, By: by, Answers: map[string][]podAnswer{}}
	for _, w := range desired {
		if len(w.answers) > 0 {
			record.Answers[answerKey(w.taint)] = w.answers
		}
	}
	var inUse []int
	for _, taint := range present {
		i := tolerating(pod.Spec.Tolerations, taint)
		if i < 0 || next[i].TolerationSeconds == nil {
			continue
		}
		inUse = append(inUse, i)
		switch running := pod.Spec.Tolerations[i].TolerationSeconds; {
		case running != nil && *running != *next[i].TolerationSeconds:
			record.Lifted = now.UTC()
		case running == nil && now.Before(before.Lifted.Add(liftPause)) && !now.Before(before.Lifted) && record.Lifted.IsZero():
			record.Lifted = before.Lifted
		}
	}
	if !record.Lifted.IsZero() {
		// All together, since stock's timer runs while any has seconds.
		for _, i := range inUse {
			next[i].TolerationSeconds = nil
		}
		plan.again = record.Lifted.Add(liftPause)
	}
	for i, t := range next {
		if !ptr.Equal(t.TolerationSeconds, own[i].TolerationSeconds) {
			record.Tolerations = append(record.Tolerations, raise{t, *own[i].TolerationSeconds})
		}
	}
	if len(record.Tolerations)+len(record.Answers) > 0 {
		text, _ := json.Marshal(record) // times from JSON or the clock always marshal
		plan.annotation = string(text)
	}
	return plan
}

// syncTolerations raises a pod's tolerations ahead of any taint, or restores them.
// In stock's place it only stores the answers about the taints that the node has, or has had.
func (w *reconciler) syncTolerations(ctx context.Context, pod *corev1.Pod) (again time.Time, err error) {
	node, record := w.cluster.node(pod.Spec.NodeName), raisesOf(pod)
	if node == nil || pod.DeletionTimestamp != nil || (record.By != "" && record.By != w.host.Namespace) || record.Version > recordVersion {
		return time.Time{}, nil
	}
	var desired []desiredToleration
	var asked, present []corev1.Taint
	if w.options.Replace {
		asked = record.withAnswered(noExecute(node.Spec.Taints))
	} else {
		present = noExecute(node.Spec.Taints)
		if !isFinished(pod) && !isDaemon(pod) {
			asked = withValues(w.options.aheadOf(), pod)
		}
	}
	for _, taint := range asked {
		v, err := w.decidePod(ctx, pod, node, taint, nil)
		if err != nil {
			return time.Time{}, err
		}
		desired = append(desired, w.options.desiredTolerationFor(taint, v))
		if v.skipped {
			again = w.host.Clock.Now().Add(decision.SkippedRetry)
		}
	}
	plan := planTolerations(pod, desired, present, w.host.Namespace, w.host.Clock.Now())
	if plan.annotation != pod.Annotations[view.Tolerations] || !slices.EqualFunc(plan.tolerations, pod.Spec.Tolerations, sameToleration) {
		err = w.host.ReportRefusal(pod, "update the tolerations of pod "+pod.Name, w.cluster.setTolerations(ctx, pod, plan))
	}
	return kube.Earlier(again, plan.again), err
}

// withValues adds to each bare key the values that the pod tolerates it with,
// since those tolerations would be the first to match.
func withValues(taints []corev1.Taint, pod *corev1.Pod) []corev1.Taint {
	for _, t := range pod.Spec.Tolerations {
		if t.Value != "" && slices.Contains(taints, corev1.Taint{Key: t.Key, Effect: corev1.TaintEffectNoExecute}) {
			taints = append(taints, corev1.Taint{Key: t.Key, Value: t.Value, Effect: corev1.TaintEffectNoExecute})
		}
	}
	return taints
}

func sameToleration(a, b corev1.Toleration) bool {
	return a.MatchToleration(&b) && ptr.Equal(a.TolerationSeconds, b.TolerationSeconds)
}
