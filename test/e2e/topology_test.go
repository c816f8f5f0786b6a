package e2e

import (
	"context"
	"fmt"
	"sync/atomic"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// newZonedWorld sets up a driver with a node in each of the zones a, b and c.
func newZonedWorld(t *testing.T) (w *world, d *driver, nodes map[string]string) {
	t.Helper()
	w = newWorld(t)
	d, nodes = w.driver(csidriver.Options{TopologyKey: w.zoneKey()}), map[string]string{}
	for _, zone := range []string{"c", "a", "b"} {
		nodes[zone] = w.node(d, w.zoneKey(), zone)
	}
	return w, d, nodes
}

func zoneOf(pv *corev1.PersistentVolume) string {
	return pv.Spec.NodeAffinity.Required.NodeSelectorTerms[0].MatchExpressions[0].Values[0]
}

func zonesIn(places []*csi.Topology) (zones string) {
	for _, place := range places {
		for _, zone := range place.Segments {
			zones += zone
		}
	}
	return zones
}

func (w *world) pod(claim *pvc) *corev1.Pod {
	w.t.Helper()
	return create(w, w.client.CoreV1().Pods(w.name), &corev1.Pod{ObjectMeta: named(claim.Name), Spec: corev1.PodSpec{
		Containers:   []corev1.Container{{Name: "app", Image: "app"}},
		NodeSelector: files{"world": w.name},
		Tolerations:  []corev1.Toleration{{Operator: corev1.TolerationOpExists}},
		Volumes: []corev1.Volume{{Name: "data", VolumeSource: corev1.VolumeSource{
			PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: claim.Name},
		}}},
	}})
}

func TestAStatefulSetIsSpreadOverTheZones(t *testing.T) {
	t.Parallel()
	w, d, _ := newZonedWorld(t)
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags()...)
	for i, zone := range []string{"a", "b", "c"} {
		equal(w, "the zone", zone, zoneOf(w.bound(w.claim(fmt.Sprint("data-web-", i)))))
	}
	narrow := w.request(d, w.claim("", ofClass(w.class(d.name, nil, w.another, withAllowedTopology(w.zoneKey(), "z", "b")))))
	equal(w, "the zones of a class with allowedTopologies", "bz", zonesIn(narrow.AccessibilityRequirements.Requisite))
}

func TestAModuleChoosesAmongTheAllowedZones(t *testing.T) {
	t.Parallel()
	w, d, nodes := newZonedWorld(t)
	w.class(d.name, nil)
	w.engine(d.replaceSidecarFlags()...)
	w.activate("m", rego(`answer := {"zones": split(input.claim.annotations.zones, ","), "parameters": {"offered": concat("", input.zones)}}`))
	request := w.request(d, w.claim("data-web-1", annotated("zones", "c,a")))
	equal(w, "the zones offered", "bca", request.Parameters["offered"])
	equal(w, "requisite", "ac", zonesIn(request.AccessibilityRequirements.Requisite))
	equal(w, "preferred", "ca", zonesIn(request.AccessibilityRequirements.Preferred))

	w.awaitEvent(w.name, w.claim("", annotated("zones", "a,z")).Name, "ModuleFailed", `zones has "z"`)
	onB := func(zones string) *pvc {
		return w.claim("", ofClass(w.class(d.name, nil, w.another, late)), annotated(selectedNode, nodes["b"]), annotated("zones", zones))
	}
	w.awaitEvent(w.name, onB("a").Name, "ModuleFailed", `zones lacks "b"`)
	equal(w, "the zone of a claim with a node", "b", zoneOf(w.bound(onB("a,b"))))
}

func TestTheSchedulerChoosesAgainWhenAZoneIsFull(t *testing.T) {
	t.Parallel()
	w, d, nodes := newZonedWorld(t)
	w.class(d.name, nil, late)
	w.engine(d.replaceSidecarFlags("--strict-topology")...)
	var full atomic.Pointer[string]
	d.SetHooks(csidriver.Hooks{BeforeCreate: func(_ context.Context, r *csi.CreateVolumeRequest) error {
		zone := zonesIn(r.AccessibilityRequirements.Requisite)
		if full.CompareAndSwap(nil, &zone); *full.Load() == zone {
			return status.Error(codes.ResourceExhausted, "the zone is full")
		}
		return nil
	}})
	claim := w.claim("data")
	pod := w.pod(claim)
	w.awaitEvent(w.name, claim.Name, "the zone is full")
	// Left to chance, the scheduler might pick the full zone many times.
	w.kubectl("", "cordon", nodes[*full.Load()])
	w.kubectl("", "label", "node", nodes[*full.Load()], "world-")

	zone := zoneOf(w.bound(claim))
	if zone == *full.Load() {
		t.Errorf("the volume is in the full zone")
	}
	w.until("the pod is where its volume is", func() bool {
		return get(w, w.client.CoreV1().Pods(w.name), pod.Name).Spec.NodeName == nodes[zone]
	})
	w.awaitNoLeaks(d, 1)
}

func TestTheChoiceOfANodeThatIsGoneIsWithdrawn(t *testing.T) {
	t.Parallel()
	w, d, nodes := newZonedWorld(t)
	w.class(d.name, nil, late)
	w.must(w.client.CoreV1().Nodes().Delete(w.ctx, nodes["a"], metav1.DeleteOptions{}))
	w.must(w.client.StorageV1().CSINodes().Delete(w.ctx, nodes["b"], metav1.DeleteOptions{}))
	w.engine(d.replaceSidecarFlags()...)
	for _, zone := range []string{"a", "b"} {
		claim := w.claim("", annotated(selectedNode, nodes[zone]))
		w.until("selected-node is removed", func() bool { return get(w, w.claims(), claim.Name).Annotations[selectedNode] == "" })
	}
	equal(w, "requests", 0, len(d.CreateRequests()))
}

func TestNodesWithNoTopologyGetTheFlagThatMendsIt(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{TopologyKey: w.zoneKey()})
	w.class(d.name, nil)
	e := w.engine(d.replaceSidecarFlags()...)
	claim := w.claim("data")
	w.awaitEvent(w.name, claim.Name, "ProvisioningFailed", "--feature-gates=Topology=false")
	w.must(e.Stop())
	w.engine(d.replaceSidecarFlags("--feature-gates=Topology=false")...)
	w.bound(claim)
}
