package garbage

import (
	"slices"
	"strings"
	"sync"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// item is one version of an object. It never changes.
type item struct {
	kind            *kube.Kind
	namespace, name string
	uid             types.UID
	version         string
	owners          []metav1.OwnerReference
	finalizers      []string
	// record is the annotation view.Ownerless.
	record string
	// waits and orphans are the two ways of being deleted that need the collector.
	deleting, waits, orphans bool
}

func itemOf(kind *kube.Kind, obj metav1.Object) *item {
	it := &item{
		kind: kind, namespace: obj.GetNamespace(), name: obj.GetName(), uid: obj.GetUID(), version: obj.GetResourceVersion(),
		owners: obj.GetOwnerReferences(), finalizers: obj.GetFinalizers(), deleting: obj.GetDeletionTimestamp() != nil,
		record: obj.GetAnnotations()[view.Ownerless],
	}
	it.orphans = it.deleting && slices.Contains(it.finalizers, metav1.FinalizerOrphanDependents)
	it.waits = it.deleting && slices.Contains(it.finalizers, metav1.FinalizerDeleteDependents)
	return it
}

// GetObjectMeta lets an informer keep items, and nothing else.
func (it *item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: it.namespace, Name: it.name, UID: it.uid, ResourceVersion: it.version}
}

func (it *item) subject() decision.Subject {
	return decision.About(it.kind.GroupVersion().String(), it.kind.Kind, it.GetObjectMeta(), "")
}

func (it *item) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{APIVersion: it.kind.GroupVersion().String(), Kind: it.kind.Kind, Namespace: it.namespace, Name: it.name, UID: it.uid}
}

// isNamedBy reports whether a reference from a namespace leads to it. The UID alone does not do.
func (it *item) isNamedBy(ref metav1.OwnerReference, namespace string) bool {
	return it.uid == ref.UID && it.name == ref.Name && (it.namespace == "" || it.namespace == namespace) &&
		isKind(ref, it.kind.GVK())
}

// isKind ignores the version. Like Kubernetes, it also takes a kind in lower case.
func isKind(ref metav1.OwnerReference, gvk schema.GroupVersionKind) bool {
	return schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group == gvk.Group && (ref.Kind == gvk.Kind || ref.Kind == strings.ToLower(gvk.Kind))
}

// graph is who owns whom, as far as the caches have heard.
type graph struct {
	mu    sync.RWMutex
	items map[types.UID]*item
	// dependents is by the UID that references give, whether or not it exists.
	dependents map[types.UID]map[types.UID]struct{}
	// held has the items with a record, by the names of their owners.
	held map[string]sets.Set[types.UID]
}

func newGraph() *graph {
	return &graph{items: map[types.UID]*item{}, dependents: map[types.UID]map[types.UID]struct{}{}, held: map[string]sets.Set[types.UID]{}}
}

func (g *graph) get(uid types.UID) *item {
	g.mu.RLock()
	defer g.mu.RUnlock()
	return g.items[uid]
}

func (g *graph) put(it *item) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unlink(g.items[it.uid])
	g.items[it.uid] = it
	for _, ref := range it.owners {
		if g.dependents[ref.UID] == nil {
			g.dependents[ref.UID] = map[types.UID]struct{}{}
		}
		g.dependents[ref.UID][it.uid] = struct{}{}
		if it.record != "" {
			name := ownerName(ref)
			if g.held[name] == nil {
				g.held[name] = sets.New[types.UID]()
			}
			g.held[name].Insert(it.uid)
		}
	}
}

func (g *graph) remove(uid types.UID) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.unlink(g.items[uid])
}

// forget drops what was heard from a monitor that has stopped.
func (g *graph) forget(kind *kube.Kind) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, it := range g.items {
		if it.kind == kind {
			g.unlink(it)
		}
	}
}

func (g *graph) unlink(it *item) {
	if it == nil {
		return
	}
	delete(g.items, it.uid)
	for _, ref := range it.owners {
		if delete(g.dependents[ref.UID], it.uid); len(g.dependents[ref.UID]) == 0 {
			delete(g.dependents, ref.UID)
		}
		if name := ownerName(ref); g.held[name].Delete(it.uid).Len() == 0 {
			delete(g.held, name)
		}
	}
}

// heldFor returns the held items that have an owner of this name, of any kind.
func (g *graph) heldFor(name string) (all []*item) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for uid := range g.held[name] {
		all = append(all, g.items[uid])
	}
	return all
}

func (g *graph) dependentsOf(uid types.UID) (all []*item) {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for dependent := range g.dependents[uid] {
		all = append(all, g.items[dependent])
	}
	return all
}

// isBlocked stops at the first, so that an owner of thousands costs little at each of their events.
func (g *graph) isBlocked(uid types.UID) bool {
	g.mu.RLock()
	defer g.mu.RUnlock()
	for dependent := range g.dependents[uid] {
		if slices.ContainsFunc(g.items[dependent].owners, func(ref metav1.OwnerReference) bool { return ref.UID == uid && blocks(ref) }) {
			return true
		}
	}
	return false
}

func blocks(ref metav1.OwnerReference) bool {
	return ref.BlockOwnerDeletion != nil && *ref.BlockOwnerDeletion
}

// holds reports whether the caches show an owner that keeps its dependent.
func (g *graph) holds(ref metav1.OwnerReference, namespace string) bool {
	owner := g.get(ref.UID)
	return owner != nil && !owner.waits && owner.isNamedBy(ref, namespace)
}

func (g *graph) isSettled(it *item) bool {
	return !it.waits && !it.orphans && (it.deleting || !slices.ContainsFunc(it.owners, func(ref metav1.OwnerReference) bool { return !g.holds(ref, it.namespace) }))
}

func (g *graph) unsettled() (all []*item) {
	g.mu.RLock()
	for _, it := range g.items {
		if it.deleting || it.owners != nil {
			all = append(all, it)
		}
	}
	g.mu.RUnlock()
	return slices.DeleteFunc(all, g.isSettled)
}
