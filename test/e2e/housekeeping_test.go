package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/controlplane"
	"github.com/trimtab/trimtab/test/pairs"
)

func (w *world) podWithVolumes(name, node string, volumes ...corev1.Volume) *corev1.Pod {
	pod := newPod(name, "")
	pod.Spec.NodeName, pod.Spec.Volumes = node, volumes
	return create(w, w.pods(), pod)
}

func ephemeralVolume(name string) corev1.Volume {
	return corev1.Volume{Name: name,
		VolumeSource: corev1.VolumeSource{Ephemeral: &corev1.EphemeralVolumeSource{VolumeClaimTemplate: &corev1.PersistentVolumeClaimTemplate{
			ObjectMeta: metav1.ObjectMeta{Labels: files{"scratch": "yes"}},
			Spec: corev1.PersistentVolumeClaimSpec{
				AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
				Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
			},
		}}}}
}

func claimVolume(claim string) corev1.Volume {
	return corev1.Volume{
		Name:         claim,
		VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim}},
	}
}

func TestEphemeralClaimsAndProtection(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	p := w.proxy()
	w.startStockControllers("garbage-collector-controller")
	e := w.engine(p.flag, "--controllers=ephemeral,protection", "--replace=ephemeral,protection")
	claimOf := func(pod *corev1.Pod, name string) (claim *pvc) {
		w.until("the pod has its claim", func() bool {
			claim, _ = w.claims().Get(w.ctx, name, metav1.GetOptions{})
			return metav1.IsControlledBy(claim, pod) && claim.Labels["scratch"] == "yes"
		})
		return claim
	}
	first := w.podWithVolumes("a", "n", ephemeralVolume("b-c"))
	claimOf(first, "a-b-c")
	second := w.podWithVolumes("a-b", "n", ephemeralVolume("c"), ephemeralVolume("d"))
	w.awaitEvent(w.name, "a-b", "FailedBinding", "was not created for pod")
	claimOf(first, "a-b-c")
	claimOf(second, "a-b-d")

	// In the foreground, the pod waits for the claim, and the claim only until the pod has shut down.
	foreground := metav1.DeleteOptions{PropagationPolicy: new(metav1.DeletePropagationForeground)}
	w.must(w.pods().Delete(w.ctx, "a", foreground))
	w.until("its claim is being deleted", func() bool { return get(w, w.claims(), "a-b-c").DeletionTimestamp != nil })
	e.awaitIdle("pvcprotection")
	claimOf(first, "a-b-c")
	foreground.GracePeriodSeconds = new(int64)
	w.must(w.pods().Delete(w.ctx, "a", foreground))
	awaitGone(w, w.pods(), "a")
	claimOf(second, "a-b-c")

	// Only a live list shows the pod that holds this one. A pod with no node holds none.
	resume := p.stall("pods")
	w.podWithVolumes("user", "n", claimVolume("used"))
	w.podWithVolumes("waiting", "", claimVolume("unused"))
	for _, name := range []string{"used", "unused"} {
		w.must(w.claims().Delete(w.ctx, w.claim(name).Name, metav1.DeleteOptions{}))
	}
	awaitGone(w, w.claims(), "unused")
	e.awaitIdle("pvcprotection")
	get(w, w.claims(), "used")
	resume()
	w.deletePod("user")
	awaitGone(w, w.claims(), "used")

	w.claim("bare")
	w.kubectl("", "-n", w.name, "patch", "pvc", "bare", "-p", `{"metadata": {"finalizers": null}}`)
	w.until("it is protected again", func() bool { return len(get(w, w.claims(), "bare").Finalizers) == 1 })
	w.kubectl("---\n{apiVersion: v1, kind: PersistentVolume, metadata: {name: v}, spec: {capacity: {storage: 1Gi}, "+
		"accessModes: [ReadWriteOnce], hostPath: {path: /v}}}", "create", "-f", "-")
	w.kubectl("", "patch", "pv", "v", "--subresource=status", "-p", `{"status": {"phase": "Bound"}}`)
	w.must(w.volumes().Delete(w.ctx, "v", metav1.DeleteOptions{}))
	e.awaitMetric(`workqueue_adds_total{name="pvprotection"} [1-9]`)
	e.awaitIdle("pvprotection")
	w.kubectl("", "patch", "pv", "v", "--subresource=status", "-p", `{"status": {"phase": "Released"}}`)
	awaitGone(w, w.volumes(), "v")
}

// awaitConditions waits until exactly these reasons are true, and returns all conditions as text.
func (w *world) awaitConditions(want ...string) (all string) {
	w.t.Helper()
	w.eventually(func() error {
		var got, lines []string
		for _, c := range get(w, w.client.CoreV1().Namespaces(), w.name).Status.Conditions {
			if lines = append(lines, fmt.Sprint(c.Type, " ", c.Status, " ", c.Reason, ": ", c.Message)); c.Status == corev1.ConditionTrue {
				got = append(got, c.Reason)
			}
		}
		if all = strings.Join(lines, "\n"); !slices.Equal(got, want) {
			return fmt.Errorf("want %v, got\n%s", want, all)
		}
		return nil
	})
	return all
}

func (w *world) fillAndDeleteNamespace(name string, fill func()) {
	w.name = name
	create(w, w.client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(name)})
	fill()
	w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, name, metav1.DeleteOptions{}))
}

func TestNamespacesAreEmptiedInOrder(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.defineKind("widgets", "Widget", "")
	release := func(object string) {
		w.kubectl("", "-n", w.name, "patch", object, "--type=merge", "-p", `{"metadata": {"finalizers": null}}`)
	}
	fill := func() {
		w.podWithVolumes("p", "n")
		w.owned("settings")
		w.customObject("Widget", "w", "finalizers: [example.com/operator]")
		w.serviceSelecting("web", "spec:a=b")
	}
	var headings [2][]string
	for i, side := range []string{"stock", "engine"} {
		w.fillAndDeleteNamespace(side, fill)
		var stop func()
		if side == "stock" {
			stop = w.startStockControllers("namespace-controller").Kill
		} else {
			stop = w.engine("--controllers=namespace", "--replace=namespace").Kill
		}
		w.until("its pod is being deleted", func() bool { return get(w, w.pods(), "p").DeletionTimestamp != nil })
		if side == "engine" {
			w.contains(w.awaitConditions("SomeResourcesRemain"), "pods (1)") // stock says that nothing remains
		}
		w.awaitRemaining("settings")
		w.deletePod("p")
		text := w.awaitConditions("SomeResourcesRemain", "SomeFinalizersRemain")
		w.contains(text, "widgets.example.com", "example.com/operator")
		for line := range strings.Lines(text) {
			heading, _, _ := strings.Cut(line, ":")
			headings[i] = append(headings[i], heading)
		}
		if w.awaitRemaining(); side == "engine" {
			release("widget/w")
			awaitGone(w, w.client.CoreV1().Namespaces(), side)
		}
		stop()
	}
	equal(w, "the conditions", headings[0], headings[1])

	e := w.engine("--controllers=namespace", "--replace=namespace,garbage")
	e.awaitStockOff("garbage")
	w.runExample("careful-deletion")
	w.awaitEvent("ledger", "data-db-0", "CollectionDelayed", "keep-claims@")
	w.awaitEvent("default", "ledger", "DeletionDelayed", "careful-namespaces@")
	w.contains(w.cli(0, "uninstall", "--dry-run").stdout, "Namespace ledger", "gives no grace period")
	w.defineKind("zones", "Zone", "")
	w.fillAndDeleteNamespace("operated", func() {
		fill()
		w.customObject("Zone", "z", "")
	})
	w.until("one custom resource waits for no other", func() bool {
		return w.kubectl("", "-n", w.name, "get", "zones.example.com", "-o", "name") == ""
	})
	w.contains(w.awaitConditions("SomeResourcesRemain", "SomeFinalizersRemain"), "widgets.example.com (1)")
	equal(w, "the operator's deletion", nil, get(w, w.pods(), "p").DeletionTimestamp)
	release("widget/w")
	w.deletePod("p")
	awaitGone(w, w.client.CoreV1().Namespaces(), w.name)
	equal(w, "the claim's deletion", nil, get(w, w.client.CoreV1().PersistentVolumeClaims("ledger"), "data-db-0").DeletionTimestamp)

	// Its Service does not exist, so the API server has no address to dial.
	w.kubectl("---\n{apiVersion: apiregistration.k8s.io/v1, kind: APIService, metadata: {name: v1.away.example.com}, "+
		"spec: {group: away.example.com, version: v1, "+
		"groupPriorityMinimum: 100, versionPriority: 1, service: {namespace: default, name: none}}}", "create", "-f", "-")
	w.until("the group fails", func() bool {
		_, _, err := w.client.Discovery().ServerGroupsAndResources()
		return err != nil
	})
	w.fillAndDeleteNamespace("cut-off", func() { w.owned("settings") })
	w.contains(w.awaitConditions("DiscoveryFailed"), "away.example.com/v1")
	w.awaitRemaining()
	w.kubectl("", "delete", "apiservice", "v1.away.example.com")
	awaitGone(w, w.client.CoreV1().Namespaces(), w.name)
}

// BenchmarkHousekeeping deletes 5,000 ConfigMaps by their owner, and as many by their namespace.
func BenchmarkHousekeeping(b *testing.B) {
	w, qps := ownWorld(b), []string{"--kube-api-qps=200", "--kube-api-burst=200"}
	fill := func(owners ...metav1.OwnerReference) {
		w.inParallel(5000, func(i int) error {
			cm := &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Name: fmt.Sprint("c", i), OwnerReferences: owners}}
			return errorOf(w.client.CoreV1().ConfigMaps(w.name).Create(w.ctx, cm, metav1.CreateOptions{}))
		})
	}
	side := func(name string, start func() *controlplane.Process) pairs.Side {
		return pairs.Side{Name: name, Run: func() (map[string]float64, string) {
			defer start().Kill()
			var began time.Time
			figures := map[string]float64{}
			w.fillAndDeleteNamespace(fmt.Sprint("n", shared.worlds.Add(1)), func() {
				fill(refTo(w.owned("owner")))
				began = time.Now()
				w.deleteConfigMap("owner", metav1.DeletePropagationBackground)
				w.until("all are collected", func() bool {
					found, err := w.client.CoreV1().ConfigMaps(w.name).List(w.ctx, metav1.ListOptions{Limit: 1})
					return err == nil && len(found.Items) == 0
				})
				figures["garbage s"] = time.Since(began).Seconds()
				fill()
				began = time.Now()
			})
			awaitGone(w, w.client.CoreV1().Namespaces(), w.name)
			figures["namespace s"] = time.Since(began).Seconds()
			return figures, fmt.Sprint(w.remainingConfigMaps())
		}}
	}
	pairs.Compare(b, pairs.Rounds, side("kube-controller-manager", func() *controlplane.Process {
		process, err := w.cluster.StartControllerManager(w.ctx, []string{"garbage-collector-controller", "namespace-controller"}, qps...)
		w.must(err)
		return process
	}), side("engine", func() *controlplane.Process {
		return w.garbageEngine(append(qps, "--replace=namespace,garbage")...).detach()
	}))
}
