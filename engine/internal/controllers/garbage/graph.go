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
	// record is the ownerlessAnnotation.
	record string
	// deleting is true if the object has a deletionTimestamp.
	deleting bool
	// deletingDependents is true during a foreground deletion: the object waits for its dependents to be deleted.
	deletingDependents bool
	// orphaningDependents is true during a deletion with the orphan policy: the object waits for the references to it to be removed.
	orphaningDependents bool
}

func itemOf(kind *kube.Kind, obj metav1.Object) *item {
	it := &item{
		kind:       kind,
		namespace:  obj.GetNamespace(),
		name:       obj.GetName(),
		uid:        obj.GetUID(),
		version:    obj.GetResourceVersion(),
		owners:     obj.GetOwnerReferences(),
		finalizers: obj.GetFinalizers(),
		deleting:   obj.GetDeletionTimestamp() != nil,
		record:     obj.GetAnnotations()[ownerlessAnnotation],
	}
	it.orphaningDependents = it.deleting && slices.Contains(it.finalizers, metav1.FinalizerOrphanDependents)
	it.deletingDependents = it.deleting && slices.Contains(it.finalizers, metav1.FinalizerDeleteDependents)
	return it
}

// GetName, GetNamespace and GetObjectMeta let a cache hold items in place of whole objects.
func (it *item) GetName() string { return it.name }

func (it *item) GetNamespace() string { return it.namespace }

func (it *item) GetObjectMeta() metav1.Object {
	return &metav1.ObjectMeta{Namespace: it.namespace, Name: it.name, UID: it.uid, ResourceVersion: it.version}
}

func (it *item) subject() decision.Subject {
	return decision.About(it.kind.GroupVersion().String(), it.kind.Kind, it.GetObjectMeta(), "")
}

func (it *item) reference() *corev1.ObjectReference {
	return &corev1.ObjectReference{
		APIVersion: it.kind.GroupVersion().String(),
		Kind:       it.kind.Kind,
		Namespace:  it.namespace,
		Name:       it.name,
		UID:        it.uid,
	}
}

// isNamedBy reports whether a reference from an object in namespace points to this item. A matching UID is not enough.
func (it *item) isNamedBy(ref metav1.OwnerReference, namespace string) bool {
	inScope := it.namespace == "" || it.namespace == namespace
	return it.uid == ref.UID && it.name == ref.Name && inScope && isKind(ref, it.kind.GVK())
}

// isKind reports whether a reference has the group and kind of gvk. Like Kubernetes, it also accepts a kind in lower case.
func isKind(ref metav1.OwnerReference, gvk schema.GroupVersionKind) bool {
	group := schema.FromAPIVersionAndKind(ref.APIVersion, ref.Kind).Group
	return group == gvk.Group && (ref.Kind == gvk.Kind || ref.Kind == strings.ToLower(gvk.Kind))
}

// graph records which objects own which, according to the caches.
type graph struct {
	mu    sync.RWMutex
	items map[types.UID]*item
	// dependents is keyed by the UID in the owner reference, whether or not that owner exists.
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

// namespaceOf returns "" for an object that is cluster-scoped or unknown.
func (g *graph) namespaceOf(uid types.UID) string {
	if it := g.get(uid); it != nil {
		return it.namespace
	}
	return ""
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

// forget removes all items of a kind, after its monitor has stopped.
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
		delete(g.dependents[ref.UID], it.uid)
		if len(g.dependents[ref.UID]) == 0 {
			delete(g.dependents, ref.UID)
		}

		name := ownerName(ref)
		g.held[name].Delete(it.uid)
		if g.held[name].Len() == 0 {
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

// isBlocked reports whether a dependent blocks the owner's deletion. It stops at the first one,
// because it runs at each event of an owner's dependents, and there may be thousands.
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

// holds reports whether the caches show that the owner exists and is not deleting its dependents.
func (g *graph) holds(ref metav1.OwnerReference, namespace string) bool {
	owner := g.get(ref.UID)
	return owner != nil && !owner.deletingDependents && owner.isNamedBy(ref, namespace)
}

// isSettled reports whether the caches show that an item needs no work.
func (g *graph) isSettled(it *item) bool {
	if it.deletingDependents || it.orphaningDependents {
		return false
	}
	mayBeGone := func(ref metav1.OwnerReference) bool { return !g.holds(ref, it.namespace) }
	return it.deleting || !slices.ContainsFunc(it.owners, mayBeGone)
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
