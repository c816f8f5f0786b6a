package eviction

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/component-helpers/node/topology"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// budgetRetry is how often an eviction that a disruption budget refused is tried again.
const budgetRetry = 5 * time.Second

// scheduledEviction is when a pod must leave because of one taint.
type scheduledEviction struct {
	podDecision
	taint corev1.Taint
	// since is the taint's; deadline is ours, and stock the pod's own toleration's.
	since, deadline, stock time.Time
}

// scheduleEvictions returns a pod's, soonest first. Beside stock, it leaves out those
// that stock will carry out alone.
func (w *reconciler) scheduleEvictions(ctx context.Context, pod *corev1.Pod, node *corev1.Node, known memo) (all []scheduledEviction, err error) {
	if pod.DeletionTimestamp != nil || (!w.options.Replace && isDaemon(pod)) {
		return nil, nil
	}
	taints, record := noExecute(node.Spec.Taints), recordOf(node)
	for _, taint := range taints {
		since := record.since(taint, taints)
		if since.IsZero() || hasRecovered(node, taint, since) {
			continue
		}
		v, err := w.decidePod(ctx, pod, node, taint, known)
		if err != nil {
			return nil, err
		}
		if v.never || (!w.options.Replace && v.after == v.own && v.method == byDelete && raisesOf(pod).By != w.host.Namespace) {
			continue
		}
		at := func(seconds int64) time.Time {
			if seconds == 0 {
				return since
			}
			return start(pod, since).Add(time.Duration(seconds) * time.Second)
		}
		all = append(all, scheduledEviction{podDecision: v, taint: taint, since: since, deadline: at(v.after), stock: at(v.own)})
	}
	slices.SortStableFunc(all, func(a, b scheduledEviction) int { return a.deadline.Compare(b.deadline) })
	return all, nil
}

// hasRecovered is for the moment before a recovered node loses its taint. A node
// that somebody tainted while it was ready has not recovered.
func hasRecovered(node *corev1.Node, taint corev1.Taint, since time.Time) bool {
	return isHealthTaint(taint) && isReady(node) && (recordOf(node).Unready || !readiness(node).LastTransitionTime.Add(time.Second).Before(since))
}

// evictFrom removes the pods that are due, and returns when to come back.
func (w *reconciler) evictFrom(ctx context.Context, node *corev1.Node, m *nodeState) (next time.Time, _ error) {
	if len(recordOf(node).Taints)+len(m.waiting) == 0 {
		return time.Time{}, nil
	}
	var errs []error
	known, waited := m.memo, m.waiting
	m.memo, m.waiting = memo{}, map[types.UID]bool{}
	for _, pod := range w.cluster.podsOn(node.Name) {
		all, err := w.scheduleEvictions(ctx, pod, node, known)
		if len(all) > 0 {
			m.waiting[pod.UID] = true
		} else if waited[pod.UID] && err == nil && pod.DeletionTimestamp == nil && w.options.Replace {
			w.host.Events.Eventf(pod, corev1.EventTypeNormal, "TaintManagerEviction", "Cancelling deletion of Pod %s/%s", pod.Namespace, pod.Name)
		}
		for _, taint := range node.Spec.Taints {
			key := memoKey{string(pod.UID), taint.Key}
			if last, ok := known[key]; ok {
				m.memo[key] = last
			}
			if known[key].podDecision.skipped {
				next = kube.Earlier(next, w.host.Clock.Now().Add(decision.SkippedRetry))
			}
		}
		for _, s := range all {
			if w.host.Clock.Now().Before(s.deadline) {
				next = kube.Earlier(next, s.deadline)
				break
			}
			var retry time.Time
			if node, retry, err = w.evictPod(ctx, pod, node, m, s); retry.IsZero() {
				break
			}
			next = kube.Earlier(next, retry)
		}
		errs = append(errs, err)
	}
	return next, errors.Join(errs...)
}

// evictPod removes a pod that is due, unless a brake holds it. It returns when to
// try again, and the node as it now is.
func (w *reconciler) evictPod(ctx context.Context, pod *corev1.Pod, node *corev1.Node, m *nodeState, s scheduledEviction) (_ *corev1.Node, retry time.Time, err error) {
	now, cause := w.host.Clock.Now(), causeOf(s.taint.Key)
	early := now.Before(s.stock)
	// Held back, an early eviction stops being early at stock's time.
	held := func(until time.Time) time.Time {
		if early {
			return kube.Earlier(until, s.stock)
		}
		return until
	}
	// A reload that makes pods overdue, as an unload does, must not empty every node at once.
	generationStart := w.generationStart()
	paced := early || (cause == unhealthy && s.deadline.Before(generationStart))
	// A turn is for the pods that were due when it was taken, give or take their bindings' second.
	if tokenTime := m.tokenTimes[cause]; paced && (tokenTime.Before(s.since) || s.deadline.After(tokenTime.Add(time.Second))) {
		took, retry, err := w.takeToken(ctx, w.early, node, func(now time.Time) error {
			written, err := w.edit(ctx, node, m, nodeEdit{taints: node.Spec.Taints}, now)
			if err == nil {
				node = written
			}
			return err
		})
		if !took {
			return node, held(retry), err
		}
		m.tokenTimes[cause] = w.host.Clock.Now()
	}
	// Stock itself acts on an administrator's taint whatever the zones' health.
	if early || cause == unhealthy || !w.options.Replace {
		if stop, err := w.isPaused(ctx, node, paced); stop || err != nil {
			return node, held(now.Add(w.options.MonitorPeriod)), err
		}
	}
	live, err := w.stillDue(ctx, pod, s)
	if live == nil {
		// The caches are behind, and their events will bring the node back. Or a module has changed its mind.
		m.memo[memoKey{string(pod.UID), s.taint.Key}] = remembered{podDecision: s.podDecision}
		return node, now.Add(w.options.MonitorPeriod), err
	}
	err = w.cluster.remove(ctx, live, s.method, now)
	if s.method == byEvict && kube.IsRefusal(err) && w.isPastBackstop(s, generationStart, now) {
		w.host.Events.Eventf(pod, corev1.EventTypeWarning, "EvictionBackstop", "its eviction is still refused after %s, so the pod is deleted: %v", w.options.Backstop, err)
		s.method = byDelete
		err = w.cluster.remove(ctx, live, s.method, now)
	}
	switch {
	case s.method == byEvict && kube.IsRefusal(err):
		w.host.Events.Eventf(pod, corev1.EventTypeWarning, "EvictionBlocked", "the pod must leave node %s, and waits: %v", node.Name, err)
		return node, now.Add(budgetRetry), nil
	case apierrors.IsNotFound(err):
	case err != nil:
		return node, time.Time{}, w.host.ReportRefusal(pod, s.method+" pod "+pod.Namespace+"/"+pod.Name, err)
	default:
		w.announce(pod, node, s, now)
	}
	return node, time.Time{}, nil
}

// isPastBackstop reports whether a disruption budget has held a pod for long enough.
// Beside stock, the raised toleration is the backstop.
func (w *reconciler) isPastBackstop(s scheduledEviction, generationStart, now time.Time) bool {
	// A reload can move the deadline far into the past, and the budget must still get its time.
	waited := min(now.Sub(s.deadline), now.Sub(generationStart))
	return w.options.Replace && waited >= w.options.Backstop && !now.Before(s.stock)
}

// isPaused looks at the cached brakes, and then at live ones.
func (w *reconciler) isPaused(ctx context.Context, node *corev1.Node, early bool) (bool, error) {
	stops := func(b *zoneRates) bool {
		return b.allDown || (early && b.rate(topology.GetZoneKey(node), w.options) <= 0)
	}
	if stops(w.zoneRates.Load()) || w.options.count(w.cluster.nodes()).allDown() {
		return true, nil
	}
	w.pacing.Lock()
	defer w.pacing.Unlock()
	b, err := w.confirm(ctx, node)
	return err != nil || stops(b), err
}

// stillDue judges the pod again from live reads alone, and returns it if the
// scheduledEviction stands.
func (w *reconciler) stillDue(ctx context.Context, cached *corev1.Pod, s scheduledEviction) (*corev1.Pod, error) {
	pod, err := w.cluster.livePod(ctx, cached)
	if pod == nil {
		return nil, err
	}
	node, err := w.cluster.liveNode(ctx, pod.Spec.NodeName)
	if node == nil {
		return nil, err
	}
	all, err := w.scheduleEvictions(ctx, pod, node, memo{{string(pod.UID), s.taint.Key}: {podDecision: s.podDecision}})
	if !slices.ContainsFunc(all, func(live scheduledEviction) bool {
		return live.taint.Key == s.taint.Key && live.method == s.method && live.deadline.Equal(s.deadline) && live.stock.Equal(s.stock)
	}) {
		return nil, err
	}
	return pod, nil
}

func (w *reconciler) announce(pod *corev1.Pod, node *corev1.Node, s scheduledEviction, now time.Time) {
	why := fmt.Sprintf("%s, %ds after node %s was tainted %s", s.method, s.after, node.Name, s.taint.Key)
	w.host.Events.Eventf(pod, corev1.EventTypeNormal, "TaintManagerEviction", "Marking for deletion Pod %s/%s (%s)%s", pod.Namespace, pod.Name, why, decision.DescribeContributors(s.by))
	w.host.Log.Info("evicted", "namespace", pod.Namespace, "pod", pod.Name, "why", why, "by", s.by)
	w.metrics.deleted.Inc()
	w.metrics.deleteTime.Observe(now.Sub(s.deadline).Seconds())
}
