package eviction

import (
	"context"
	"slices"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/component-helpers/node/topology"
)

const (
	neverUpdated = "NodeStatusNeverUpdated"
	// declareWorkers is as many as the stock controller has.
	declareWorkers = 8
)

// leaseRenewed notes a heartbeat. The Lease's own time only tells a new one from
// an old, since a node's clock may be anything.
func (w *reconciler) leaseRenewed(node string, renewed time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	m := w.nodes[node]
	if m == nil || renewed.IsZero() || renewed.Equal(m.renewed) {
		return
	}
	m.renewed, m.heard = renewed, w.host.Clock.Now()
}

// resetGracePeriods gives every node a fresh grace period.
func (w *reconciler) resetGracePeriods() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, m := range w.nodes {
		m.heard = w.host.Clock.Now()
	}
}

// isSilent is called with mu held.
func (w *reconciler) isSilent(node *corev1.Node, now time.Time) bool {
	m := w.stateOf(node)
	if readiness(node) != nil {
		return now.Sub(m.heard) > w.options.MonitorGrace
	}
	if m.renewed.IsZero() {
		return now.Sub(node.CreationTimestamp.Time) > w.options.StartupGrace
	}
	return now.Sub(m.heard) > w.options.StartupGrace
}

// monitor is one health pass. It looks at no pod.
func (w *reconciler) monitor(ctx context.Context) {
	w.pacing.Lock()
	defer w.pacing.Unlock()
	began, nodes := w.host.Clock.Now(), w.cluster.nodes()
	if w.options.Replace {
		w.resetGracePeriodsAfterPause(began)
		w.declareSilent(ctx, nodes)
	}
	before := w.zoneRates.Load()
	if before == nil {
		w.resumeLimiters(nodes)
		w.mu.Lock()
		w.podGenerationStart = began
		w.mu.Unlock()
	}
	b := w.zoneRatesFor(ctx, nodes, before)
	if w.zoneRates.Store(b); b != before {
		w.confirmed = nil
		switch wasDown := before != nil && before.allDown; {
		case b.allDown && !wasDown:
			w.host.Log.Warn("every zone is down, so nothing is evicted for a node's health")
		case wasDown && !b.allDown:
			w.host.Log.Info("a node is ready again, so evictions may go on")
			w.resetGracePeriods()
		}
		w.metrics.showZones(b, w.options)
		for _, node := range nodes {
			if !isReady(node) || len(noExecute(node.Spec.Taints)) > 0 {
				w.revisit(node.Name)
			}
		}
	}
	w.lastPass = w.host.Clock.Now()
	w.metrics.passTime.Observe(w.lastPass.Sub(began).Seconds())
}

// resetGracePeriodsAfterPause is for a process that was frozen. It heard no heartbeat meanwhile,
// and if the control plane was frozen with it, no kubelet could send one.
func (w *reconciler) resetGracePeriodsAfterPause(now time.Time) {
	pause := now.Sub(w.lastPass) - w.options.MonitorPeriod
	if !w.lastPass.IsZero() && pause > w.options.MonitorGrace/2 {
		w.host.Log.Warn("the engine was paused, so all nodes get a fresh grace period", "pause", pause)
		w.resetGracePeriods()
	}
}

// resumeLimiters keeps a restart from giving a zone an extra turn.
func (w *reconciler) resumeLimiters(nodes []*corev1.Node) {
	now := w.host.Clock.Now()
	for _, node := range nodes {
		record, zone := recordOf(node), topology.GetZoneKey(node)
		if !record.TokenTime.After(now) {
			w.early.note(zone, record.TokenTime)
		}
		for _, s := range record.Taints {
			if causeOf(s.Key) == unhealthy && !s.Since.After(now) {
				w.tainting.note(zone, s.Since)
			}
		}
	}
}

// declareSilent sets the conditions of silent nodes to Unknown, in nodes too.
func (w *reconciler) declareSilent(ctx context.Context, nodes []*corev1.Node) {
	var silent []int
	now := w.host.Clock.Now()
	w.mu.Lock()
	for i, node := range nodes {
		if ready := readiness(node); w.isSilent(node, now) && (ready == nil || ready.Status != corev1.ConditionUnknown) {
			silent = append(silent, i)
		}
	}
	w.mu.Unlock()
	var cutOff atomic.Bool
	workqueue.ParallelizeUntil(ctx, declareWorkers, len(silent), func(piece int) {
		began, node := w.host.Clock.Now(), &nodes[silent[piece]]
		defer func() { w.metrics.nodeTime.Observe(w.host.Clock.Since(began).Seconds()) }()
		if cutOff.Load() {
			return
		}
		// It may be the watch that is silent, and not the node.
		renewed, err := w.cluster.liveRenewal(ctx, (*node).Name)
		if err != nil {
			if !cutOff.Swap(true) && ctx.Err() == nil {
				w.host.Log.Warn("cannot confirm that a node is silent, so all get a fresh grace period", "node", (*node).Name, "error", err)
			}
			return
		}
		// The watch may have brought the same heartbeat while this node waited its turn, so ask again.
		w.leaseRenewed((*node).Name, renewed)
		w.mu.Lock()
		stillSilent := w.isSilent(*node, w.host.Clock.Now())
		w.mu.Unlock()
		if !stillSilent {
			return
		}
		written, err := w.cluster.setConditions(ctx, *node, unknown(*node, w.host.Clock.Now()))
		if err != nil {
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				w.host.Log.Warn("could not declare a node silent", "node", (*node).Name, "error", w.host.ReportRefusal(nodeReference(*node), "set its conditions", err))
			}
			return
		}
		*node = written
	})
	// While the API server is away, no kubelet can renew either.
	if cutOff.Load() {
		w.resetGracePeriods()
	}
}

// unknown returns the conditions that change when a kubelet falls silent.
// NetworkUnavailable is not the kubelet's, and stays.
func unknown(node *corev1.Node, now time.Time) (changed []corev1.NodeCondition) {
	for _, kind := range []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure} {
		c := corev1.NodeCondition{Type: kind, Reason: neverUpdated, Message: "Kubelet never posted node status.", LastHeartbeatTime: node.CreationTimestamp}
		if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
			c = node.Status.Conditions[i]
			c.Reason, c.Message = "NodeStatusUnknown", "Kubelet stopped posting node status."
		}
		if c.Status != corev1.ConditionUnknown {
			c.Status, c.LastTransitionTime = corev1.ConditionUnknown, metav1.NewTime(now)
			changed = append(changed, c)
		}
	}
	return changed
}
