package eviction

import (
	"context"
	"errors"
	"maps"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/resourceversion"
	"k8s.io/component-helpers/node/topology"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// reconciler makes every decision of the controller. It has no client and no
// goroutine, so that a test can run it through hours on a clock of its own.
type reconciler struct {
	host      *kube.Host
	options   Options
	cluster   cluster
	podPoint  *decision.Point[sdk.EvictionPodInput, sdk.EvictionPodAnswer]
	zonePoint *decision.Point[sdk.EvictionZoneInput, sdk.EvictionZoneAnswer]
	metrics   *metrics
	// revisit queues a node.
	revisit   func(name string)
	zoneRates atomic.Pointer[zoneRates]

	// pacing is held through a health pass and through a turn, so that no node
	// gets a turn while a zone's failure is half recorded.
	pacing          sync.Mutex
	tainting, early zoneLimiter
	// lastPass is when the last health pass ended.
	lastPass time.Time
	// confirmed are the brakes from the last live list of the nodes.
	confirmed   *zoneRates
	confirmedAt time.Time
	// confirmedUp has the nodes that were ready in that list.
	confirmedUp map[string]bool

	mu    sync.Mutex
	nodes map[string]*nodeState
	// podGeneration is the last one seen of eviction.pod. podGenerationStart is when it began,
	// or when this leader did, which cannot know what its predecessor's modules said.
	podGeneration      int64
	podGenerationStart time.Time
}

// nodeState is what this process knows of a node. Losing it delays evictions at most.
type nodeState struct {
	uid types.UID

	// These are guarded by the reconciler's mu. heard is on this process's clock.
	heard, renewed time.Time
	watched        map[string]bool

	// Only the node's worker uses the rest.
	written string
	// marked is the failure for which the pods have been marked not ready.
	marked corev1.NodeCondition
	// generation is the one that turns are for: a reload needs a new turn.
	generation int64
	memo       memo
	// tokenTimes has when the node last had a turn for each cause.
	tokenTimes map[string]time.Time
	// waiting has the pods whose deadlines are running.
	waiting map[types.UID]bool
}

func newReconciler(host *kube.Host, set *decision.Set, options Options) *reconciler {
	w := &reconciler{
		host: host, options: options, metrics: newMetrics(host.Metrics, options.Replace),
		podPoint: decision.Serve(set, points.EvictionPod()), zonePoint: decision.Serve(set, points.EvictionZone()),
		tainting: zoneLimiter{}, early: zoneLimiter{}, nodes: map[string]*nodeState{},
	}
	w.podPoint.OnChange(w.noteGeneration)
	return w
}

// generation rises with that of either point.
func (w *reconciler) generation() int64 { return w.podPoint.Generation() + w.zonePoint.Generation() }

func (w *reconciler) noteGeneration() {
	w.mu.Lock()
	defer w.mu.Unlock()
	if generation := w.podPoint.Generation(); generation != w.podGeneration {
		w.podGeneration, w.podGenerationStart = generation, w.host.Clock.Now()
	}
}

func (w *reconciler) generationStart() time.Time {
	// A decision can see a new module before the point's listeners are told.
	w.noteGeneration()
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.podGenerationStart
}

// stateOf is called with mu held. A node that is new here gets a full grace period.
func (w *reconciler) stateOf(node *corev1.Node) *nodeState {
	m := w.nodes[node.Name]
	if m == nil || m.uid != node.UID {
		m = &nodeState{uid: node.UID, watched: map[string]bool{}, heard: w.host.Clock.Now()}
		if w.nodes[node.Name] = m; w.options.Replace {
			w.nodeEvent(node, "RegisteredNode", "Node %[1]s event: Registered Node %[1]s in Controller")
		}
	}
	return m
}

func nodeReference(node *corev1.Node) *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: "v1", Kind: "Node", Name: node.Name, UID: node.UID}
}

func (w *reconciler) nodeEvent(node *corev1.Node, reason, format string) {
	w.host.Events.Eventf(nodeReference(node), corev1.EventTypeNormal, reason, format, node.Name)
}

// nodeChanged sees every version of a node, where a reconcile may skip some.
func (w *reconciler) nodeChanged(was, is *corev1.Node) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if is == nil {
		if delete(w.nodes, was.Name); w.options.Replace {
			w.nodeEvent(was, "RemovingNode", "Node %[1]s event: Removing Node %[1]s from Controller")
		}
		return
	}
	m := w.stateOf(is)
	if was == nil {
		return
	}
	for _, gone := range noExecute(was.Spec.Taints) {
		if !slices.ContainsFunc(noExecute(is.Spec.Taints), func(t corev1.Taint) bool { return causeOf(t.Key) == causeOf(gone.Key) }) {
			m.watched[causeOf(gone.Key)] = false
		}
	}
	if ready := readiness(is); ready != nil && ready.Reason != neverUpdated && (readiness(was) == nil || !readiness(was).LastHeartbeatTime.Equal(&ready.LastHeartbeatTime)) {
		m.heard = w.host.Clock.Now()
	}
}

// reconcile brings one node's taints and record up to date, and then its pods.
func (w *reconciler) reconcile(ctx context.Context, name string) (next time.Time, err error) {
	node := w.cluster.node(name)
	if node == nil {
		return time.Time{}, nil
	}
	w.mu.Lock()
	m := w.stateOf(node)
	w.mu.Unlock()
	if order, err := resourceversion.CompareResourceVersion(node.ResourceVersion, m.written); err == nil && order < 0 {
		return time.Time{}, nil // the event of our own write is on its way
	}
	untainted := len(noExecute(node.Spec.Taints)) == 0
	if m.memo == nil || untainted {
		m.memo = memo{}
	}
	if generation := w.generation(); m.tokenTimes == nil || m.generation != generation || untainted {
		m.generation, m.tokenTimes = generation, map[string]time.Time{}
	}
	if w.options.Replace {
		node, next, err = w.keepTaints(ctx, node, m)
	} else {
		node, err = w.edit(ctx, node, m, nodeEdit{taints: node.Spec.Taints}, time.Time{})
	}
	if err != nil {
		return time.Time{}, err
	}
	if w.options.Replace {
		err = w.markPods(ctx, node, m)
	}
	due, failed := w.evictFrom(ctx, node, m)
	return kube.Earlier(next, due), errors.Join(err, failed)
}

// edit writes a node's taints and their record in one step, if either has changed.
func (w *reconciler) edit(ctx context.Context, node *corev1.Node, m *nodeState, e nodeEdit, tokenTime time.Time) (*corev1.Node, error) {
	w.mu.Lock()
	watched := maps.Clone(m.watched)
	w.mu.Unlock()
	// First as the node is, so that our own swap of a taint is no break.
	record := recordOf(node).track(noExecute(node.Spec.Taints), watched, w.host.Clock.Now())
	record = record.track(noExecute(e.taints), map[string]bool{unhealthy: true}, w.host.Clock.Now())
	record.Unready = slices.ContainsFunc(e.taints, isHealthTaint) && (record.Unready || !isReady(node))
	if !tokenTime.IsZero() {
		record.TokenTime = tokenTime.UTC()
	}
	// Beside stock, a record is begun only for a module.
	_, begun := node.Annotations[view.Tainted]
	if !begun && !w.options.Replace && !w.podPoint.Active() {
		return node, nil
	}
	if e.record = record.text(); e.record != node.Annotations[view.Tainted] || len(e.labels) > 0 || !slices.EqualFunc(e.taints, node.Spec.Taints, sameTaint) {
		written, err := w.cluster.editNode(ctx, node, e)
		if err != nil {
			return nil, w.host.ReportRefusal(nodeReference(node), "update the taints of node "+node.Name, err)
		}
		node, m.written = written, written.ResourceVersion
	}
	w.mu.Lock()
	defer w.mu.Unlock()
	for _, s := range record.Taints {
		// Unless a break was seen meanwhile, the record is now right.
		if cause := causeOf(s.Key); m.watched[cause] == watched[cause] {
			m.watched[cause] = true
		}
	}
	return node, nil
}

func sameTaint(a, b corev1.Taint) bool { return a.Effect == b.Effect && taintRecordOf(a).isOf(b) }

// confirm returns brakes that rest on a live list no older than a monitor period,
// in which the node is as it is now. The caller holds pacing.
func (w *reconciler) confirm(ctx context.Context, node *corev1.Node) (*zoneRates, error) {
	now := w.host.Clock.Now()
	if b := w.confirmed; b != nil && b.modules == w.generation() && now.Sub(w.confirmedAt) < w.options.MonitorPeriod && w.confirmedUp[node.Name] == isReady(node) {
		return b, nil
	}
	nodes, err := w.cluster.liveNodes(ctx)
	if err != nil {
		return nil, err
	}
	w.confirmed, w.confirmedAt, w.confirmedUp = w.zoneRatesFor(ctx, nodes, w.zoneRates.Load()), now, map[string]bool{}
	for _, n := range nodes {
		w.confirmedUp[n.Name] = isReady(n)
	}
	return w.confirmed, nil
}

// takeToken calls act if the node's zone has a turn to give, and else says when to
// ask again.
func (w *reconciler) takeToken(ctx context.Context, p zoneLimiter, node *corev1.Node, act func(now time.Time) error) (took bool, retry time.Time, err error) {
	w.pacing.Lock()
	defer w.pacing.Unlock()
	zone, b := topology.GetZoneKey(node), w.zoneRates.Load()
	// The cached brakes come first, so that waiting costs no request.
	for _, live := range []bool{false, true} {
		if live {
			if b, err = w.confirm(ctx, node); err != nil {
				return false, time.Time{}, err
			}
		}
		at, ever := p.next(zone, b.rate(zone, w.options))
		if !ever {
			return false, w.host.Clock.Now().Add(w.options.MonitorPeriod), nil
		} else if w.host.Clock.Now().Before(at) {
			return false, at, nil
		}
	}
	err = act(w.host.Clock.Now())
	// A write whose answer was lost may have been made.
	if !apierrors.IsConflict(err) {
		p.note(zone, w.host.Clock.Now())
	}
	return err == nil, time.Time{}, err
}
