//go:build chaos

package e2e

import (
	"context"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/intstr"
)

const (
	podLimit = 25
	// tolerated is the least time that a pod has under any revision, or with none.
	tolerated = 6 * time.Second
	draining  = "example.com/draining"
)

func sortedKeys[V any](m map[string]V) []string { return slices.Sorted(maps.Keys(m)) }

type chore struct {
	name  string
	every time.Duration
	do    func(context.Context, *rand.Rand) error
}

// load is steady work for every controller. Each chore has a goroutine of its own.
type load struct {
	*storm
	// doomed has when each pod on the tainted node was asked for.
	doomed sync.Map
	// spared has the dependents that must survive.
	spared sync.Map
}

// rules are two good answers for each point. n is 0 or 1.
func rules(n int) map[string]string {
	return map[string]string{
		"storage.provision": fmt.Sprintf(`{"parameters": {"by": "%d"}}`, n),
		"quota.usage":       fmt.Sprintf(`{"usage": {"requests.cpu": %d}}`, n),
		"eviction.pod":      fmt.Sprintf(`{"afterSeconds": %d}`, 7+n),
		"eviction.zone":     fmt.Sprintf(`{"nodesPerSecond": %d}`, 5+n),
		"service.ip":        `{"ranges": [{"range": "10.96.8.0/26", "pick": "` + []string{"lowest", "random"}[n] + `"}]}`,
		"node.cidr":         fmt.Sprintf(`{"maskSize": %d}`, 24+n),
		"cronjob.run":       fmt.Sprintf(`{"delaySeconds": %d}`, n),
		"garbage.collect":   fmt.Sprintf(`{"afterSeconds": %d}`, n),
		"namespace.delete":  fmt.Sprintf(`{"afterSeconds": %d}`, n),
		"endpoints.select":  fmt.Sprintf(`{"exclude": [e.pod | some e in input.endpoints; e.labels.half == "%d"], "allowEmpty": true}`, n),
	}
}

func (s *storm) prepare() *load {
	for point, answer := range rules(0) {
		s.answers(point, answer)
	}
	s.class(s.driver.name, nil)
	s.zoneNode("well", "north")
	s.zoneNode("doomed", "north")
	s.kubectl("", "taint", "node", "doomed", draining+":NoExecute")
	s.policyQuota("q", fmt.Sprintf("hard: {pods: %d}", podLimit))
	return &load{storm: s}
}

func (l *load) workers() []chore {
	return []chore{
		{"claims", 400 * time.Millisecond, l.claims},
		{"pods", 150 * time.Millisecond, l.pods},
		{"pods", 150 * time.Millisecond, l.pods},
		{"Services", 400 * time.Millisecond, l.services},
		{"Services", 400 * time.Millisecond, l.services},
		{"nodes", time.Second, l.nodes},
		{"pods on a tainted node", time.Second, l.doom},
		{"looks at the quota and the evictions", 200 * time.Millisecond, l.watchOver},
		{"owners", 500 * time.Millisecond, l.family},
		{"namespaces", 3 * time.Second, l.visit},
		{"reloads", 700 * time.Millisecond, l.reload},
	}
}

// toggle deletes the object if it is there, and else makes it.
func toggle[T any](ctx context.Context, client interface {
	Create(context.Context, *T, metav1.CreateOptions) (*T, error)
	Delete(context.Context, string, metav1.DeleteOptions) error
}, name string, obj *T,
) (made bool, err error) {
	if err := client.Delete(ctx, name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}); !apierrors.IsNotFound(err) {
		return false, err
	}
	_, err = client.Create(ctx, obj, metav1.CreateOptions{})
	return err == nil, err
}

func (l *load) claims(ctx context.Context, random *rand.Rand) error {
	claim := &pvc{ObjectMeta: named(fmt.Sprint("c", random.IntN(12))), Spec: corev1.PersistentVolumeClaimSpec{
		StorageClassName: &l.name, AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources: corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	return errorOf(toggle(ctx, l.world.claims(), claim.Name, claim))
}

func (l *load) pods(ctx context.Context, random *rand.Rand) error {
	n := random.IntN(3 * podLimit)
	pod := worker(fmt.Sprint("p", n), "", "app", fmt.Sprint("a", n%3), "half", fmt.Sprint(n%2))
	pod.Spec.NodeName = "well"
	if made, err := toggle(ctx, l.world.pods(), pod.Name, pod); !made {
		return err
	}
	status := `{"status":{"phase":"Running","podIP":"` + podAddress(random.IntN(50_000)) + `","conditions":[{"type":"Ready","status":"True"}]}}`
	return errorOf(l.world.pods().Patch(ctx, pod.Name, types.MergePatchType, []byte(status), metav1.PatchOptions{}, "status"))
}

func (l *load) services(ctx context.Context, random *rand.Rand) error {
	n := random.IntN(30)
	s := &corev1.Service{ObjectMeta: named(fmt.Sprint("s", n)), Spec: corev1.ServiceSpec{
		Selector: files{"app": fmt.Sprint("a", n%3)}, Ports: []corev1.ServicePort{{Port: 80, TargetPort: intstr.FromInt32(80)}},
	}}
	return errorOf(toggle(ctx, l.world.services(), s.Name, s))
}

func (l *load) nodes(ctx context.Context, random *rand.Rand) error {
	node := &corev1.Node{
		ObjectMeta: named(fmt.Sprint("n", random.IntN(20))),
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	return errorOf(toggle(ctx, l.client.CoreV1().Nodes(), node.Name, node))
}

// doom's pods are in the engine's namespace, where there is no quota.
func (l *load) doom(ctx context.Context, _ *rand.Rand) error {
	pod := worker(fmt.Sprint("d", shared.worlds.Add(1)), "")
	pod.Spec.NodeName = "doomed"
	pod.Spec.Tolerations = []corev1.Toleration{{Key: draining, Operator: corev1.TolerationOpExists, Effect: corev1.TaintEffectNoExecute, TolerationSeconds: new(int64(tolerated.Seconds()))}}
	l.doomed.Store(pod.Name, time.Now())
	return errorOf(l.client.CoreV1().Pods(l.home).Create(ctx, pod, metav1.CreateOptions{}))
}

// watchOver checks what must hold at every moment. With no kubelet, an evicted pod stays Terminating.
func (l *load) watchOver(ctx context.Context, _ *rand.Rand) error {
	all, err := l.client.CoreV1().Pods("").List(ctx, metav1.ListOptions{})
	if err != nil {
		return err
	}
	counted := 0
	for _, pod := range all.Items {
		if strings.HasPrefix(pod.Namespace, "visit-") {
			continue
		} else if pod.Namespace == l.name {
			counted++
		}
		if pod.DeletionTimestamp == nil || *pod.DeletionGracePeriodSeconds == 0 {
			continue
		}
		// The timestamp is cut to whole seconds.
		evicted := pod.DeletionTimestamp.Add(time.Second - time.Duration(*pod.DeletionGracePeriodSeconds)*time.Second)
		if asked, doomed := l.doomed.Load(pod.Name); !doomed || evicted.Sub(asked.(time.Time)) < tolerated {
			l.t.Errorf("pod %s was evicted early, at %s; it was asked for at %v", pod.Name, evicted, asked)
		}
		if l.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, metav1.DeleteOptions{GracePeriodSeconds: new(int64)}) == nil {
			l.count("evictions")
		}
	}
	if counted > podLimit {
		l.t.Errorf("%d pods are under a quota of %d", counted, podLimit)
	}
	return nil
}

func (l *load) reload(ctx context.Context, random *rand.Rand) error {
	good := rules(random.IntN(2))
	point := pick(random, sortedKeys(good)...)
	kind := pick(random, "good", "good", "good", "good", "broken", "runaway")
	answer := map[string]string{
		"good": good[point], "broken": "{",
		"runaway": `{} if { some i in numbers.range(1, 2000); some j in numbers.range(1, 2000); some k in numbers.range(1, 2000); i + j + k < 0 }`,
	}[kind]
	patch := fmt.Sprintf(`{"data": {"policy.rego": %q}}`, ruling(point, answer)["policy.rego"])
	err := errorOf(l.configMaps().Patch(ctx, point, types.MergePatchType, []byte(patch), metav1.PatchOptions{}))
	if err == nil {
		l.count("reloads, " + kind)
	}
	return err
}

// check waits until all is as it should be with no more faults.
func (l *load) check() {
	settled := func(what string, check func() error) {
		l.t.Helper()
		l.eventually(func() error {
			l.revive()
			if err := check(); err != nil {
				return fmt.Errorf("%s: %w", what, err)
			}
			return nil
		})
	}
	l.leader()
	for point, answer := range rules(1) {
		if strings.HasSuffix(get(l.world, l.configMaps(), point).Data["policy.rego"], ":= {\n") {
			if status := l.state(point, "Failed"); status.Active == "" {
				l.t.Errorf("%s lost its last good revision", point)
			}
		}
		status := l.activate(point, ruling(point, answer), "trimtab.dev/point", point)
		l.contains(l.cli(0, "test", l.folder(point, ruling(point, answer))).stdout, status.Active[:12])
	}
	var bound int
	settled("claims", func() error {
		claims, err := l.world.claims().List(l.ctx, metav1.ListOptions{})
		if bound = len(claims.Items); err == nil && slices.ContainsFunc(claims.Items, func(c pvc) bool { return c.Status.Phase != corev1.ClaimBound || c.DeletionTimestamp != nil }) {
			return fmt.Errorf("not all of %d are bound", bound)
		}
		return err
	})
	l.balanced(l.driver, bound)

	pods, err := l.world.pods().List(l.ctx, metav1.ListOptions{})
	l.must(err)
	l.uses("q", fmt.Sprint("pods=", len(pods.Items)))
	services, err := l.world.services().List(l.ctx, metav1.ListOptions{})
	l.must(err)
	var taken []netip.Prefix
	claim := func(p netip.Prefix, within string) {
		if !netip.MustParsePrefix(within).Overlaps(p) || slices.ContainsFunc(taken, p.Overlaps) {
			l.t.Errorf("%s is outside %s, or was given twice", p, within)
		}
		taken = append(taken, p)
	}
	for _, s := range services.Items {
		claim(netip.MustParsePrefix(s.Spec.ClusterIP+"/32"), "10.96.8.0/26")
		var want []string
		for _, pod := range pods.Items {
			if pod.Labels["app"] == s.Spec.Selector["app"] && pod.Labels["half"] != "1" && pod.Status.PodIP != "" {
				want = append(want, pod.Name)
			}
		}
		l.publishes(s.Name, strings.Join(want, " "))
	}
	var nodes *corev1.NodeList
	settled("nodes", func() (err error) {
		if nodes, err = l.client.CoreV1().Nodes().List(l.ctx, metav1.ListOptions{}); err == nil && slices.ContainsFunc(nodes.Items, func(n corev1.Node) bool { return n.Spec.PodCIDR == "" }) {
			return fmt.Errorf("not all of %d have a range", len(nodes.Items))
		}
		return err
	})
	for _, node := range nodes.Items {
		claim(netip.MustParsePrefix(node.Spec.PodCIDR), "10.128.0.0/12")
	}
	settled("evictions", func() error {
		l.must(l.watchOver(l.ctx, nil))
		left, err := l.client.CoreV1().Pods(l.home).List(l.ctx, metav1.ListOptions{})
		if err == nil && len(left.Items) > 0 {
			return fmt.Errorf("%d pods are still on the tainted node", len(left.Items))
		}
		return err
	})
}
