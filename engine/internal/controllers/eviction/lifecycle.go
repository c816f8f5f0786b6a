package eviction

import (
	"context"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/component-helpers/node/topology"
)

// keepTaints makes a node's taints follow its conditions, in the stock controller's place.
func (w *reconciler) keepTaints(ctx context.Context, node *corev1.Node, m *nodeState) (_ *corev1.Node, retry time.Time, err error) {
	e, waiting := planNode(node, w.zoneRates.Load().allDown, w.host.Clock.Now())
	if node, err = w.edit(ctx, node, m, e, time.Time{}); err != nil || waiting == "" {
		return node, time.Time{}, err
	}
	took, retry, err := w.takeToken(ctx, w.tainting, node, func(now time.Time) error {
		written, err := w.edit(ctx, node, m, nodeEdit{taints: append(slices.Clone(node.Spec.Taints), healthTaint(waiting, now))}, time.Time{})
		if err == nil {
			node = written
		}
		return err
	})
	if took {
		w.metrics.tainted.WithLabelValues(topology.GetZoneKey(node)).Inc()
	}
	// A node that must wait still has its pods marked.
	if err != nil && !apierrors.IsConflict(err) {
		w.host.Log.Warn("could not taint a node", "node", node.Name, "error", err)
		return node, w.host.Clock.Now().Add(w.options.MonitorPeriod), nil
	}
	return node, retry, err
}

func healthTaint(key string, now time.Time) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))}
}

// planNode returns what needs no turn, and the key of a NoExecute taint that does. It is pure.
func planNode(node *corev1.Node, allDown bool, now time.Time) (e nodeEdit, waiting string) {
	wanted := map[string]bool{corev1.TaintNodeUnschedulable: node.Spec.Unschedulable}
	order := []string{corev1.TaintNodeUnschedulable}
	for _, rule := range []struct {
		key       string
		condition corev1.NodeConditionType
		status    corev1.ConditionStatus
	}{
		{corev1.TaintNodeNotReady, corev1.NodeReady, corev1.ConditionFalse},
		{corev1.TaintNodeUnreachable, corev1.NodeReady, corev1.ConditionUnknown},
		{corev1.TaintNodeMemoryPressure, corev1.NodeMemoryPressure, corev1.ConditionTrue},
		{corev1.TaintNodeDiskPressure, corev1.NodeDiskPressure, corev1.ConditionTrue},
		{corev1.TaintNodePIDPressure, corev1.NodePIDPressure, corev1.ConditionTrue},
		{corev1.TaintNodeNetworkUnavailable, corev1.NodeNetworkUnavailable, corev1.ConditionTrue},
	} {
		order = append(order, rule.key)
		wanted[rule.key] = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Type == rule.condition && c.Status == rule.status })
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if wanted[key] && !allDown {
			waiting = key
		}
	}
	e.taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		needed, ours := wanted[t.Key]
		return (t.Effect == corev1.TaintEffectNoSchedule && ours && !needed) || (isHealthTaint(t) && t.Key != waiting)
	})
	for _, key := range order {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(now))}
		if wanted[key] && !slices.ContainsFunc(e.taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			e.taints = append(e.taints, taint)
		}
	}
	// A node that has had its turn needs none to change one taint for the other.
	if waiting != "" && slices.ContainsFunc(node.Spec.Taints, isHealthTaint) {
		if !slices.ContainsFunc(e.taints, isHealthTaint) {
			e.taints = append(e.taints, healthTaint(waiting, now))
		}
		waiting = ""
	}
	for _, label := range []string{corev1.LabelOSStable, corev1.LabelArchStable} {
		if value, ok := node.Labels[label]; ok && node.Labels["beta."+label] != value {
			if e.labels == nil {
				e.labels = map[string]*string{}
			}
			e.labels["beta."+label] = &value
		}
	}
	return e, waiting
}

// markPods takes a silent node's pods out of their Services. A kubelet that still
// speaks has the last word on them, even if it says that it is not ready.
func (w *reconciler) markPods(ctx context.Context, node *corev1.Node, m *nodeState) error {
	ready := readiness(node)
	if ready == nil || ready.Status != corev1.ConditionUnknown {
		m.marked = corev1.NodeCondition{}
		return nil
	}
	failure := corev1.NodeCondition{Status: ready.Status, LastTransitionTime: ready.LastTransitionTime}
	if m.marked.Status == "" {
		w.nodeEvent(node, "NodeNotReady", "Node %s status is now: NodeNotReady")
		m.marked.Status = corev1.ConditionTrue
	}
	w.mu.Lock()
	silent := w.isSilent(node, w.host.Clock.Now())
	w.mu.Unlock()
	// Before 1.2, a kubelet would never set them ready again.
	kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	if (m.marked.Status == failure.Status && m.marked.LastTransitionTime.Equal(&failure.LastTransitionTime) && !silent) || (err == nil && kubelet.LessThan(version.MajorMinor(1, 2))) {
		return nil
	}
	var errs []error
	for _, pod := range w.cluster.podsOn(node.Name) {
		if !slices.ContainsFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool {
			return c.Type == corev1.PodReady && c.Status != corev1.ConditionFalse
		}) {
			continue
		}
		// For each pod, since a node may recover while the requests wait their turn.
		if live, err := w.cluster.liveNode(ctx, node.Name); err != nil || live == nil || isReady(live) {
			return err
		}
		if err := w.cluster.markNotReady(ctx, pod, w.host.Clock.Now()); err == nil {
			w.host.Events.Event(pod, corev1.EventTypeWarning, "NodeNotReady", "Node is not ready")
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, w.host.ReportRefusal(pod, "mark pod "+pod.Name+" not ready", err))
		}
	}
	if errs == nil {
		m.marked = failure
	}
	return errors.Join(errs...)
}
