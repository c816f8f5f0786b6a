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
	// declareWorkers is how many silent nodes are updated in parallel. The stock controller uses the same number.
	declareWorkers = 8
)

// leaseRenewed records a heartbeat. It uses the Lease's own time only to tell a new
// heartbeat from an old one, because the node's clock may be wrong.
func (r *reconciler) leaseRenewed(node string, leaseRenewTime time.Time) {
	r.mu.Lock()
	defer r.mu.Unlock()
	state := r.nodes[node]
	if state == nil || leaseRenewTime.IsZero() || leaseRenewTime.Equal(state.leaseRenewTime) {
		return
	}
	state.leaseRenewTime = leaseRenewTime
	state.lastHeartbeat = r.host.Clock.Now()
}

// resetGracePeriods gives every node a fresh grace period.
func (r *reconciler) resetGracePeriods() {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, state := range r.nodes {
		state.lastHeartbeat = r.host.Clock.Now()
	}
}

// isSilent reports whether a node has sent no heartbeat for its whole grace period. The caller holds mu.
func (r *reconciler) isSilent(node *corev1.Node, now time.Time) bool {
	state := r.stateOf(node)
	if readiness(node) != nil {
		return now.Sub(state.lastHeartbeat) > r.options.MonitorGrace
	}
	if state.leaseRenewTime.IsZero() {
		return now.Sub(node.CreationTimestamp.Time) > r.options.StartupGrace
	}
	return now.Sub(state.lastHeartbeat) > r.options.StartupGrace
}

// monitor checks the health of all nodes once. It reads no pods.
//  1. In replace mode, set the conditions of silent nodes to Unknown.
//  2. On the first call, restore the rate limiters from the nodes' annotations.
//  3. Update the zones' rates. If they changed, queue the unready and tainted nodes.
func (r *reconciler) monitor(ctx context.Context) {
	r.pacing.Lock()
	defer r.pacing.Unlock()
	began := r.host.Clock.Now()
	nodes := r.cluster.nodes()
	if r.options.Replace {
		r.resetGracePeriodsAfterPause(began)
		r.declareSilent(ctx, nodes)
	}

	before := r.zoneRates.Load()
	if before == nil {
		r.resumeLimiters(nodes)
		r.mu.Lock()
		r.podGenerationStart = began
		r.mu.Unlock()
	}

	rates := r.zoneRatesFor(ctx, nodes, before)
	r.zoneRates.Store(rates)
	if rates != before {
		r.confirmed = nil
		wasDown := before != nil && before.allDown
		switch {
		case rates.allDown && !wasDown:
			r.host.Log.Warn("every zone is down, so nothing is evicted for a node's health")
		case wasDown && !rates.allDown:
			r.host.Log.Info("a node is ready again, so evictions may go on")
			r.resetGracePeriods()
		}
		r.metrics.showZones(rates, r.options)
		for _, node := range nodes {
			if !isReady(node) || len(noExecute(node.Spec.Taints)) > 0 {
				r.queueNode(node.Name)
			}
		}
	}
	r.lastMonitorEnd = r.host.Clock.Now()
	r.metrics.monitorTime.Observe(r.lastMonitorEnd.Sub(began).Seconds())
}

// resetGracePeriodsAfterPause resets the grace periods if this process was frozen. It received no heartbeats
// during the pause. If the control plane was frozen too, no kubelet could send one.
func (r *reconciler) resetGracePeriodsAfterPause(now time.Time) {
	pause := now.Sub(r.lastMonitorEnd) - r.options.MonitorPeriod
	if !r.lastMonitorEnd.IsZero() && pause > r.options.MonitorGrace/2 {
		r.host.Log.Warn("the engine was paused, so all nodes get a fresh grace period", "pause", pause)
		r.resetGracePeriods()
	}
}

// resumeLimiters restores the rate limiters from the nodes' annotations, so that a restart does not give a zone an extra token.
func (r *reconciler) resumeLimiters(nodes []*corev1.Node) {
	now := r.host.Clock.Now()
	for _, node := range nodes {
		record := recordOf(node)
		zone := topology.GetZoneKey(node)
		if !record.TokenTime.After(now) {
			r.early.note(zone, record.TokenTime)
		}
		for _, taint := range record.Taints {
			if causeOf(taint.Key) == unhealthy && !taint.Since.After(now) {
				r.tainting.note(zone, taint.Since)
			}
		}
	}
}

// declareSilent sets the conditions of silent nodes to Unknown. It replaces each such entry of nodes with the updated node.
func (r *reconciler) declareSilent(ctx context.Context, nodes []*corev1.Node) {
	var silent []int
	now := r.host.Clock.Now()
	r.mu.Lock()
	for i, node := range nodes {
		if ready := readiness(node); r.isSilent(node, now) && (ready == nil || ready.Status != corev1.ConditionUnknown) {
			silent = append(silent, i)
		}
	}
	r.mu.Unlock()

	var apiUnreachable atomic.Bool
	workqueue.ParallelizeUntil(ctx, declareWorkers, len(silent), func(piece int) {
		began := r.host.Clock.Now()
		node := &nodes[silent[piece]]
		defer func() { r.metrics.nodeTime.Observe(r.host.Clock.Since(began).Seconds()) }()
		if apiUnreachable.Load() {
			return
		}

		// Read the live Lease, because our watch may be stalled while the node is healthy.
		leaseRenewTime, err := r.cluster.liveRenewal(ctx, (*node).Name)
		if err != nil {
			alreadyFailed := apiUnreachable.Swap(true)
			if !alreadyFailed && ctx.Err() == nil {
				r.host.Log.Warn("cannot confirm that a node is silent, so all get a fresh grace period", "node", (*node).Name, "error", err)
			}
			return
		}

		// Check the node again. The watch may have delivered the same heartbeat while this node waited for a worker.
		r.leaseRenewed((*node).Name, leaseRenewTime)
		r.mu.Lock()
		stillSilent := r.isSilent(*node, r.host.Clock.Now())
		r.mu.Unlock()
		if !stillSilent {
			return
		}

		written, err := r.cluster.setConditions(ctx, *node, unknownConditions(*node, r.host.Clock.Now()))
		if err != nil {
			if !apierrors.IsConflict(err) && !apierrors.IsNotFound(err) {
				err = r.host.ReportRefusal(nodeReference(*node), "set its conditions", err)
				r.host.Log.Warn("could not declare a node silent", "node", (*node).Name, "error", err)
			}
			return
		}
		*node = written
	})
	// While the API server is unreachable, no kubelet can renew its Lease either.
	if apiUnreachable.Load() {
		r.resetGracePeriods()
	}
}

// unknownConditions returns the conditions that change when a kubelet falls silent.
// NetworkUnavailable is not set by the kubelet, so it does not change.
func unknownConditions(node *corev1.Node, now time.Time) (changed []corev1.NodeCondition) {
	kinds := []corev1.NodeConditionType{corev1.NodeReady, corev1.NodeMemoryPressure, corev1.NodeDiskPressure, corev1.NodePIDPressure}
	for _, kind := range kinds {
		c := corev1.NodeCondition{
			Type:              kind,
			Reason:            neverUpdated,
			Message:           "Kubelet never posted node status.",
			LastHeartbeatTime: node.CreationTimestamp,
		}
		if i := slices.IndexFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == kind }); i >= 0 {
			c = node.Status.Conditions[i]
			c.Reason = "NodeStatusUnknown"
			c.Message = "Kubelet stopped posting node status."
		}
		if c.Status != corev1.ConditionUnknown {
			c.Status = corev1.ConditionUnknown
			c.LastTransitionTime = metav1.NewTime(now)
			changed = append(changed, c)
		}
	}
	return changed
}
