package e2e

import (
	"context"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
)

const unreachable, notReady = corev1.TaintNodeUnreachable, corev1.TaintNodeNotReady

// quickNodes are flags that the engine and kube-controller-manager both take.
func quickNodes() []string {
	return []string{
		"--node-monitor-period=250ms",
		"--node-monitor-grace-period=4s",
		"--node-startup-grace-period=4s",
		"--node-eviction-rate=20",
	}
}

// nodeWorld has a cluster of its own, since the zones' health counts every node.
type nodeWorld struct {
	*world
	// heartbeats has the nodes whose Leases are being renewed.
	heartbeats *sync.Map
}

func newNodeWorld(t *testing.T) nodeWorld {
	t.Helper()
	w := nodeWorld{ownWorld(t), &sync.Map{}}
	go wait.UntilWithContext(w.ctx, func(ctx context.Context) {
		for name := range w.heartbeats.Range {
			patch := `{"spec":{"renewTime":"` + time.Now().UTC().Format(metav1.RFC3339Micro) + `"}}`
			_, _ = w.client.CoordinationV1().Leases(corev1.NamespaceNodeLease).Patch(ctx,
				name.(string), types.MergePatchType, []byte(patch), metav1.PatchOptions{})
		}
	}, 400*time.Millisecond)
	return w
}

func (w nodeWorld) stockNodeControllers() {
	w.t.Helper()
	_, err := w.cluster.StartControllerManager(w.ctx, []string{
		"node-lifecycle-controller", "taint-eviction-controller",
	}, append(quickNodes(), "--kube-api-qps=500", "--kube-api-burst=500")...)
	w.must(err)
}

func (w nodeWorld) evictionEngine(flags ...string) *engine {
	w.t.Helper()
	e := w.engine(append(quickNodes(), flags...)...)
	e.awaitController("eviction")
	return e
}

func (w nodeWorld) activateEvictionRules(rules string) {
	w.t.Helper()
	w.activate("m", files{"policy.rego": "package eviction.pod\n\n" + rules + "\n"}, "trimtab.dev/point", "eviction.pod")
}

// kubelet registers a ready node, and keeps its Lease renewed.
func (w nodeWorld) kubelet(name, zone, version string) {
	w.t.Helper()
	create(w.world, w.client.CoreV1().Nodes(), &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: files{corev1.LabelTopologyZone: zone, corev1.LabelOSStable: "linux"}},
		Status:     corev1.NodeStatus{NodeInfo: corev1.NodeSystemInfo{KubeletVersion: version}},
	})
	create(w.world, w.client.CoordinationV1().Leases(corev1.NamespaceNodeLease), &coordinationv1.Lease{
		ObjectMeta: named(name), Spec: coordinationv1.LeaseSpec{RenewTime: new(metav1.NowMicro())},
	})
	w.reportConditions(name, "Ready=True", "MemoryPressure=False", "NetworkUnavailable=False")
}

// reportConditions posts conditions such as "Ready=False", and renews the Lease from then on.
func (w nodeWorld) reportConditions(name string, conditions ...string) {
	w.t.Helper()
	w.heartbeats.Store(name, true)
	for i, c := range conditions {
		kind, status, _ := strings.Cut(c, "=")
		conditions[i] = fmt.Sprintf(
			`{"type":%q,"status":%q,"reason":"Kubelet","message":"","lastHeartbeatTime":%[3]q,"lastTransitionTime":%[3]q}`,
			kind, status, time.Now().UTC().Format(time.RFC3339))
	}
	patch := `{"status":{"conditions":[` + strings.Join(conditions, ",") + `]}}`
	w.must(errorOf(w.client.CoreV1().Nodes().Patch(w.ctx, name, types.StrategicMergePatchType,
		[]byte(patch), metav1.PatchOptions{}, "status")))
}

const forEver = -1

// runningPod makes a ready pod that tolerates a failed node for some seconds.
func (w nodeWorld) runningPod(name, node string, seconds int64, labels ...string) {
	w.t.Helper()
	pod := newPod(name, "", labels...)
	pod.Spec.NodeName = node
	for _, key := range []string{notReady, unreachable} {
		toleration := corev1.Toleration{Key: key, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute}
		if seconds != forEver {
			toleration.TolerationSeconds = &seconds
		}
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, toleration)
	}
	create(w.world, w.pods(), pod)
	w.must(w.patchPod(name, `{"status":{"phase":"Running","conditions":[{"type":"Ready","status":"True"}]}}`, "status"))
}

// describe is a node's or a pod's state as a line. With no kubelet, a deleted pod stays Terminating.
func (w nodeWorld) describe(name string) string {
	w.t.Helper()
	var facts []string
	if node, err := w.client.CoreV1().Nodes().Get(w.ctx, name, metav1.GetOptions{}); !apierrors.IsNotFound(err) {
		w.must(err)
		for _, c := range node.Status.Conditions {
			facts = append(facts, fmt.Sprintf("%s=%s(%s)%s", c.Type, c.Status, c.Reason, c.Message))
		}
		for _, t := range node.Spec.Taints {
			facts = append(facts, strings.TrimPrefix(t.ToString(), "node.kubernetes.io/"))
		}
		facts = append(facts, "os="+node.Labels["beta.kubernetes.io/os"])
	} else {
		pod := get(w.world, w.pods(), name)
		for _, c := range pod.Status.Conditions {
			facts = append(facts, fmt.Sprintf("%s=%s%s", c.Type, c.Status, c.Reason))
		}
		facts = append(facts, either(pod.DeletionTimestamp != nil, "deleted", "stays"))
	}
	slices.Sort(facts)
	return strings.Join(facts, " ")
}

// awaitDescription waits until the description has each part, or lacks one that begins with "no ".
func (w nodeWorld) awaitDescription(name string, parts ...string) {
	w.t.Helper()
	w.eventually(func() error {
		got := w.describe(name)
		for _, part := range parts {
			if wanted, negated := strings.CutPrefix(part, "no "); strings.Contains(got, wanted) == negated {
				return fmt.Errorf("%s is %q; want %q", name, got, part)
			}
		}
		return nil
	})
}

// awaitTolerations waits until a pod's tolerations have these seconds, such as "600 ever".
func (w nodeWorld) awaitTolerations(name, want string) {
	w.t.Helper()
	w.eventually(func() error {
		var got []string
		for _, t := range get(w.world, w.pods(), name).Spec.Tolerations {
			if got = append(got, "ever"); t.TolerationSeconds != nil {
				got[len(got)-1] = fmt.Sprint(*t.TolerationSeconds)
			}
		}
		if strings.Join(got, " ") != want {
			return fmt.Errorf("%s tolerates %v; want %s", name, got, want)
		}
		return nil
	})
}

// awaitHealthPasses waits until an engine in stock's place has made more health passes.
func (e *engine) awaitHealthPasses(more int) {
	e.w.t.Helper()
	count := func() (n int) {
		_, text := e.fetch("/metrics")
		_, rest, _ := strings.Cut(text, "node_collector_update_all_nodes_health_duration_seconds_count ")
		_, _ = fmt.Sscan(rest, &n)
		return n
	}
	want := count() + more
	e.w.until("the engine has made its passes", func() bool { return count() >= want })
}
