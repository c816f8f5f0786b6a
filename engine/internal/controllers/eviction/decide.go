package eviction

import (
	"context"
	"errors"
	"fmt"
	"reflect"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/component-helpers/storage/ephemeral"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

const byDelete, byEvict = "delete", "evict"

// podDecision is what the modules make of one pod under one taint.
type podDecision struct {
	// own and after are in seconds; after is own if no module says otherwise.
	own, after int64
	// earliest is the least that a module can make after.
	earliest int64
	never    bool
	method   string
	by       []decision.Contributor
	// skipped means that a module failed and was skipped.
	skipped bool
	// answers are each module's own, kept for when it next fails.
	answers []podAnswer
}

type podAnswer = decision.ModuleAnswer[sdk.EvictionPodAnswer]

// errAnswersUnknown is for a record that has raised tolerations, and not the answers behind them.
var errAnswersUnknown = errors.New("a module fails, and may be the one that raised this pod's tolerations, so they stay")

func clamp(seconds int64) int64 { return min(max(seconds, 0), view.MaxSeconds) }

// memo spares the modules a question that they have answered. It may be nil.
type memo map[memoKey]remembered

type memoKey struct{ pod, taint string }

type remembered struct {
	// in is nil if the verdict is good only as the modules' last answers.
	in          *sdk.EvictionPodInput
	generation  int64
	podDecision podDecision
}

// decidePod is observe, decide and check for one pod and one taint.
func (w *reconciler) decidePod(ctx context.Context, pod *corev1.Pod, node *corev1.Node, taint corev1.Taint, known memo) (podDecision, error) {
	own := ownSeconds(pod, taint)
	if own == nil {
		return podDecision{never: true}, nil
	}
	v := podDecision{own: clamp(*own), after: clamp(*own), method: byDelete}
	if alsoToleratesForEver(pod, taint) {
		v.earliest = v.own
	}
	if w.podPoint.Empty() {
		return v, nil
	}
	namespace, err := w.cluster.namespace(ctx, pod.Namespace)
	if err != nil {
		return v, err
	}
	in, key := input(pod, namespace, node, taint, v.own), memoKey{string(pod.UID), taint.Key}
	generation := w.podPoint.Generation()
	if before, ok := known[key]; ok && before.generation == generation && reflect.DeepEqual(before.in, in) {
		return before.podDecision, nil
	}
	stock, record := v, raisesOf(pod)
	decided, err := w.podPoint.Decide(ctx, decision.Question[sdk.EvictionPodInput, sdk.EvictionPodAnswer]{
		Subject: decision.About("v1", "Pod", pod, strings.TrimPrefix(taint.Key, "node.kubernetes.io/")), Input: in, Guard: checkPod,
		Effect:      func(a *sdk.EvictionPodAnswer) decision.Outcome { return stock.under(a).outcome() },
		LastAnswers: lastAnswers(known, record, pod, taint),
	})
	if err != nil {
		return v, err
	}
	if decided.Skipped && record.Tolerations != nil && record.Answers == nil && record.Lifted.IsZero() {
		return v, errAnswersUnknown
	}
	v = stock.under(&decided.Answer)
	v.by, v.skipped, v.answers = decided.By, decided.Skipped, decided.Answers
	if v.skipped {
		in = nil
	}
	if known != nil {
		known[key] = remembered{in, generation, v}
	}
	return v, nil
}

// lastAnswers has those in memory first, since they are newer than the pod's annotation.
// An answer about not-ready also stands for unreachable, and the other way round.
func lastAnswers(known memo, record raised, pod *corev1.Pod, taint corev1.Taint) []podAnswer {
	answers := slices.Concat(known[memoKey{string(pod.UID), taint.Key}].podDecision.answers, record.Answers[answerKey(taint)])
	if isHealthTaint(taint) {
		for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
			answers = slices.Concat(answers, known[memoKey{string(pod.UID), key}].podDecision.answers, record.Answers[key])
		}
	}
	return answers
}

func (v podDecision) under(answer *sdk.EvictionPodAnswer) podDecision {
	v.never, v.after, v.method = ptr.Deref(answer.Never, false), clamp(ptr.Deref(answer.AfterSeconds, v.after)), ptr.Deref(answer.Method, v.method)
	v.after = max(v.after, v.earliest)
	return v
}

func checkPod(answer *sdk.EvictionPodAnswer) error {
	switch {
	case answer.AfterSeconds != nil && answer.Never != nil && *answer.Never:
		return errors.New("it has both afterSeconds and never; give one")
	case answer.Method != nil && *answer.Method != byDelete && *answer.Method != byEvict:
		return fmt.Errorf("method is %q; want delete or evict", *answer.Method)
	}
	return view.CheckSeconds("afterSeconds", answer.AfterSeconds)
}

func input(pod *corev1.Pod, namespace *corev1.Namespace, node *corev1.Node, taint corev1.Taint, own int64) *sdk.EvictionPodInput {
	in := &sdk.EvictionPodInput{
		Pod:       sdk.EvictionPod{Meta: view.Meta(pod), Owner: view.Owner(pod), PriorityClass: view.Optional(pod.Spec.PriorityClassName), TolerationSeconds: own},
		Namespace: view.Meta(namespace),
		Node:      sdk.EvictionNode{Meta: view.Meta(node), Zone: zoneName(node), KubeletVersion: node.Status.NodeInfo.KubeletVersion},
		Taint:     sdk.Taint{Key: taint.Key, Value: taint.Value},
	}
	for _, v := range pod.Spec.Volumes {
		switch {
		case v.HostPath != nil, v.EmptyDir != nil && v.EmptyDir.Medium == corev1.StorageMediumDefault:
			in.Pod.HasLocalStorage = true
		case v.PersistentVolumeClaim != nil:
			in.Pod.Claims = append(in.Pod.Claims, v.PersistentVolumeClaim.ClaimName)
		case v.Ephemeral != nil:
			in.Pod.Claims = append(in.Pod.Claims, ephemeral.VolumeClaimName(pod, &v))
		}
	}
	return in
}

// start is when a pod's time under a taint began.
func start(pod *corev1.Pod, tainted time.Time) time.Time {
	bound := pod.CreationTimestamp.Time
	for _, c := range pod.Status.Conditions {
		if c.Type == corev1.PodScheduled && c.Status == corev1.ConditionTrue && c.LastTransitionTime.After(bound) {
			bound = c.LastTransitionTime.Time
		}
	}
	// The API server cuts these times to whole seconds.
	if bound = bound.Add(time.Second); bound.After(tainted) {
		return bound
	}
	return tainted
}

func isFinished(pod *corev1.Pod) bool {
	return pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
}

func isDaemon(pod *corev1.Pod) bool {
	owner := metav1.GetControllerOfNoCopy(pod)
	return owner != nil && owner.Kind == "DaemonSet"
}
