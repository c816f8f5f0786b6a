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

// syncTaints makes a node's taints match its conditions. It runs only in replace mode.
func (r *reconciler) syncTaints(ctx context.Context, node *corev1.Node, state *nodeState) (_ *corev1.Node, retry time.Time, err error) {
	change, waiting := planNode(node, r.zoneRates.Load().allDown, r.host.Clock.Now())
	node, err = r.edit(ctx, node, state, change, time.Time{})
	if err != nil || waiting == "" {
		return node, time.Time{}, err
	}
	took, retry, err := r.takeToken(ctx, r.tainting, node, func(now time.Time) error {
		taints := append(slices.Clone(node.Spec.Taints), healthTaint(waiting, now))
		written, err := r.edit(ctx, node, state, nodeEdit{taints: taints}, time.Time{})
		if err == nil {
			node = written
		}
		return err
	})
	if took {
		r.metrics.countTainted(topology.GetZoneKey(node))
	}
	// Return no error, so that the caller still marks the node's pods not ready.
	if err != nil && !apierrors.IsConflict(err) {
		r.host.Log.Warn("could not taint a node", "node", node.Name, "error", err)
		return node, r.host.Clock.Now().Add(r.options.MonitorPeriod), nil
	}
	return node, retry, err
}

func healthTaint(key string, now time.Time) corev1.Taint {
	return corev1.Taint{Key: key, Effect: corev1.TaintEffectNoExecute, TimeAdded: new(metav1.NewTime(now))}
}

// planNode returns the edit that can be made at once, and the key of a NoExecute taint that must wait for a token.
// It has no side effects.
//  1. Work out which taints the node's conditions call for.
//  2. Remove our taints that are no longer needed, and add the missing NoSchedule ones.
//  3. Swap one health taint for the other, if the node already has one.
//  4. Copy the OS and architecture labels to their beta names.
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
		wanted[rule.key] = slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
			return c.Type == rule.condition && c.Status == rule.status
		})
	}
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		if wanted[key] && !allDown {
			waiting = key
		}
	}

	e.taints = slices.DeleteFunc(slices.Clone(node.Spec.Taints), func(t corev1.Taint) bool {
		needed, ours := wanted[t.Key]
		staleNoSchedule := t.Effect == corev1.TaintEffectNoSchedule && ours && !needed
		staleNoExecute := isHealthTaint(t) && t.Key != waiting
		return staleNoSchedule || staleNoExecute
	})
	for _, key := range order {
		taint := corev1.Taint{Key: key, Effect: corev1.TaintEffectNoSchedule, TimeAdded: new(metav1.NewTime(now))}
		if wanted[key] && !slices.ContainsFunc(e.taints, func(t corev1.Taint) bool { return t.MatchTaint(&taint) }) {
			e.taints = append(e.taints, taint)
		}
	}

	// A node that already has a health taint needs no token to swap it for the other one.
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

// markPods marks a silent node's pods not ready, which takes them out of their Services. If the kubelet still
// reports, its pod statuses are left alone, even if it says that the node is not ready.
func (r *reconciler) markPods(ctx context.Context, node *corev1.Node, state *nodeState) error {
	ready := readiness(node)
	if ready == nil || ready.Status != corev1.ConditionUnknown {
		state.marked = corev1.NodeCondition{}
		return nil
	}
	failure := corev1.NodeCondition{Status: ready.Status, LastTransitionTime: ready.LastTransitionTime}
	if state.marked.Status == "" {
		r.nodeEvent(node, "NodeNotReady", "Node %s status is now: NodeNotReady")
		state.marked.Status = corev1.ConditionTrue
	}
	r.mu.Lock()
	silent := r.isSilent(node, r.host.Clock.Now())
	r.mu.Unlock()

	alreadyMarked := state.marked.Status == failure.Status && state.marked.LastTransitionTime.Equal(&failure.LastTransitionTime)
	// A kubelet older than 1.2 would never set the pods ready again.
	kubelet, err := version.ParseGeneric(node.Status.NodeInfo.KubeletVersion)
	kubeletTooOld := err == nil && kubelet.LessThan(version.MajorMinor(1, 2))
	if (alreadyMarked && !silent) || kubeletTooOld {
		return nil
	}

	var errs []error
	for _, pod := range r.cluster.podsOn(node.Name) {
		needsMark := pod.Ready != "" && pod.Ready != corev1.ConditionFalse
		if !needsMark {
			continue
		}
		// Read the node again for each pod, because it may recover while these requests wait for the client's rate limit.
		if live, err := r.cluster.liveNode(ctx, node.Name); err != nil || live == nil || isReady(live) {
			return err
		}
		if err := r.cluster.markNotReady(ctx, pod, r.host.Clock.Now()); err == nil {
			r.host.Events.Event(pod.Reference(), corev1.EventTypeWarning, "NodeNotReady", "Node is not ready")
		} else if !apierrors.IsNotFound(err) {
			errs = append(errs, r.host.ReportRefusal(pod.Reference(), "mark pod "+pod.Name+" not ready", err))
		}
	}
	if errs == nil {
		state.marked = failure
	}
	return errors.Join(errs...)
}
