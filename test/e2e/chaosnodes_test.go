//go:build chaos

package e2e

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	nodeGrace       = 8 * time.Second
	heartbeatPeriod = 2 * time.Second
	steadyNodes     = 30
	// flakyNode loses its heartbeat and gets it back. lostNode never has one.
	flakyNode, lostNode = "flaky", "lost"
)

// healthyNodes never miss a heartbeat that the API server would take.
func healthyNodes() []string {
	names := []string{"well", "doomed"}
	for i := range steadyNodes {
		names = append(names, fmt.Sprint("steady-", i))
	}
	return names
}

// prepareNodes starts the heartbeats, which go on until the test ends.
func (l *load) prepareNodes() {
	leases := l.client.CoordinationV1().Leases(corev1.NamespaceNodeLease)
	for _, name := range append(healthyNodes(), flakyNode) {
		create(l.world, leases, &coordinationv1.Lease{ObjectMeta: named(name)})
		l.zoneNode(name, "north")
		go wait.JitterUntilWithContext(l.ctx, func(ctx context.Context) {
			if _, silent := l.silentNodes.Load(name); !silent {
				patch := `{"spec":{"renewTime":"` + time.Now().UTC().Format(metav1.RFC3339Micro) + `"}}`
				_, _ = leases.Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
			}
		}, heartbeatPeriod, 0.1, true)
	}
	l.kubectl("", "taint", "node", "doomed", draining+":NoExecute")
}

func isMarked(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool { return c.Status == corev1.ConditionUnknown })
}

func isUnreachable(node *corev1.Node) bool {
	return slices.ContainsFunc(node.Spec.Taints, func(t corev1.Taint) bool { return t.Key == unreachable })
}

// watchNodes cannot miss a mark, since these nodes never report their status again.
func (l *load) watchNodes(ctx context.Context, _ *rand.Rand) error {
	nodes, err := l.client.CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	for _, node := range nodes.Items {
		if isMarked(&node) && slices.Contains(healthyNodes(), node.Name) {
			l.violation("a healthy node was marked", "%s", node.Name)
		}
	}
	return nil
}

// loseHeartbeat checks that a silent node is marked, and that it recovers.
func (l *load) loseHeartbeat() {
	node := func() *corev1.Node { return get(l.world, l.client.CoreV1().Nodes(), flakyNode) }
	l.silentNodes.Store(flakyNode, true)
	l.await("the silent node is marked and tainted", func() bool { return isMarked(node()) && isUnreachable(node()) })

	l.silentNodes.Delete(flakyNode)
	nodeWorld{l.world, &sync.Map{}}.reportConditions(flakyNode, "Ready=True",
		"MemoryPressure=False", "DiskPressure=False", "PIDPressure=False")
	l.await("the node loses its taints", func() bool { return !isMarked(node()) && !isUnreachable(node()) })
}

func (l *load) checkNodes() { l.must(l.watchNodes(l.ctx, nil)) }
