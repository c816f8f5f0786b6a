package e2e

import (
	"fmt"
	"os"
	"testing"

	corev1 "k8s.io/api/core/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// shippedModule returns the rules of a module under policies.
func (w *world) shippedModule(name string) files {
	text, err := os.ReadFile(checkout + "/policies/" + name + "/policy.rego")
	w.must(err)
	return files{"policy.rego": string(text)}
}

// unload deletes modules, and waits until the engine has dropped them.
func (e *engine) unload(modules ...string) {
	e.w.t.Helper()
	for _, name := range modules {
		e.w.must(e.w.configMaps().Delete(e.w.ctx, name, metav1.DeleteOptions{}))
	}
	for _, name := range modules {
		e.awaitLog(`msg="module unloaded" module=` + name)
	}
}

// inNewNamespace returns the world with a tenant's namespace of that name.
func (w world) inNewNamespace(name string) *world {
	w.name = name
	create(&w, w.client.CoreV1().Namespaces(), &corev1.Namespace{ObjectMeta: named(name)})
	return &w
}

// ownerless makes a ConfigMap whose owner is gone.
func (w *world) ownerless(name string) {
	w.owned(name, deadOwner(name+"-owner"))
}

func deadOwner(name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: name, UID: types.UID(name)}
}

func (w *world) statefulSet(replicas int, retention string) {
	w.t.Helper()
	w.kubectl(w.manifest("apps/v1", "StatefulSet", "db",
		fmt.Sprintf(`replicas: %d, podManagementPolicy: Parallel, persistentVolumeClaimRetentionPolicy: {%s: Delete},
 selector: {matchLabels: {app: db}}, template: {metadata: {labels: {app: db}}, spec: {containers: [{name: c, image: none}]}},
 volumeClaimTemplates: [{metadata: {name: data}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]`,
			replicas, retention)), "apply", "-f", "-")
}

// podOfSet waits for a pod of the StatefulSet, and returns the UID of its claim, which must be whole.
func (w *world) podOfSet(name string) types.UID {
	w.t.Helper()
	w.until(name+" is made", func() bool { return errorOf(w.pods().Get(w.ctx, name, metav1.GetOptions{})) == nil })
	claim := get(w, w.claims(), "data-"+name)
	equal(w, "the deletion of "+claim.Name, nil, claim.DeletionTimestamp)
	return claim.UID
}

func TestAStatefulSetGetsItsHeldClaimsBack(t *testing.T) {
	t.Parallel()
	root := ownWorld(t)
	root.startStockControllers("statefulset-controller")
	e := root.garbageEngine()
	root.activate("keep-claims", root.shippedModule("keep-claims"), "trimtab.dev/point", "garbage.collect")

	w := root.inNewNamespace("scaled")
	w.statefulSet(2, "whenScaled")
	claim := w.podOfSet("db-1")
	w.statefulSet(1, "whenScaled")
	w.awaitEvent(w.name, "data-db-1", "CollectionDelayed")
	w.statefulSet(2, "whenScaled")
	equal(w, "the second pod's claim", claim, w.podOfSet("db-1"))
	w.awaitEvent(w.name, "data-db-1", "Kept", "Pod db-1 was made again")

	// No engine sees this set come back, and the next one has no module.
	w = root.inNewNamespace("remade")
	w.statefulSet(1, "whenDeleted")
	claim = w.podOfSet("db-0")
	w.until("the set owns its claim", func() bool { return get(w, w.claims(), "data-db-0").OwnerReferences != nil })
	w.kubectl("", "-n", w.name, "delete", "statefulset", "db")
	w.awaitEvent(w.name, "data-db-0", "CollectionDelayed")
	awaitGone(w, w.pods(), "db-0")
	e.Kill()
	w.statefulSet(1, "whenDeleted")
	w.must(w.configMaps().Delete(w.ctx, "keep-claims", metav1.DeleteOptions{}))
	w.kubectl("", "-n", w.home, "delete", "configmap", "-l", "trimtab.dev/store=history")
	root.garbageEngine()
	w.awaitEvent(w.name, "data-db-0", "Kept", "StatefulSet db was made again")
	equal(w, "the new set's claim", claim, w.podOfSet("db-0"))
}

func TestAHoldOutlastsItsModule(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	start := func(flags ...string) *engine { return w.garbageEngine(append(flags, "--replace=garbage,namespace")...) }
	e := start()
	holding := func(seconds int) {
		w.activateAnswer("garbage.collect",
			fmt.Sprintf(`{"held": {"afterSeconds": %d}, "failed": {"error": "broken"}}[input.object.name]`, seconds))
		w.activateAnswer("namespace.delete", fmt.Sprintf(`{"afterSeconds": %d}`, seconds))
	}
	holding(3600)
	w.owned("held", deadOwner("held-owner"), deadOwner("other"))
	w.ownerless("failed")
	doomed := w.inNewNamespace("doomed")
	doomed.owned("content")
	w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, doomed.name, metav1.DeleteOptions{}))
	w.awaitEvent(w.name, "held", "CollectionDelayed")
	w.awaitEvent(w.name, "failed", "ModuleFailed")
	w.awaitEvent("default", doomed.name, "DeletionDelayed")

	e.unload("garbage.collect", "namespace.delete")
	w.awaitEvent(w.name, "held", "HoldOutlivesModule", "garbage.collect")
	w.awaitEvent(w.name, "failed", "HoldOutlivesModule")
	w.awaitEvent("default", doomed.name, "HoldOutlivesModule", "remove the annotation trimtab.dev/hold")

	// To remove one of two references ends nothing.
	w.kubectl("", "-n", w.name, "patch", "configmap", "held", "--type=json", "-p", `[{"op": "remove", "path": "/metadata/ownerReferences/1"}]`)

	// Format version 1 stored no deadline.
	e.Kill()
	w.ownerless("old")
	old := get(w, w.client.CoreV1().ConfigMaps(w.name), "old")
	w.kubectl("", "-n", w.name, "annotate", "configmap", "old",
		`trimtab.dev/ownerless={"version":1,"since":"2020-01-01T00:00:00Z","of":["`+string(old.UID)+`","old-owner"]}`)
	e = start("--hold-after-unload=2s")
	w.awaitEvent(w.name, "old", "HoldOutlivesModule")
	w.awaitRemaining("failed<failed-owner", "held<held-owner")
	e.awaitMetric(`trimtab_holds_without_module{point="garbage.collect"} 2`)
	e.awaitMetric(`trimtab_holds_without_module{point="namespace.delete"} 1`)
	doomed.awaitRemaining("content")

	holding(0)
	w.awaitRemaining("failed<failed-owner")
	awaitGone(w, w.client.CoreV1().Namespaces(), doomed.name)
	w.activateAnswer("garbage.collect", "{}")
	w.awaitRemaining()
	e.awaitMetric(`trimtab_holds_without_module{point="garbage.collect"} 0`)

	// A shadow holds nothing, even with a typo beside its mode.
	w.put("shadow", withFile(moduleAnswering("garbage.collect", "{}"), "module.yaml", "mode: shadow\nprioirty: 3"),
		"trimtab.dev/point", "garbage.collect")
	w.awaitState("shadow", "Failed")
	w.ownerless("unheld")
	w.awaitRemaining()

	// A module that never loaded holds everything, until it is mended or deleted.
	w.put("typo", moduleAnswering("garbage.collect", "{"), "trimtab.dev/point", "garbage.collect")
	w.put("other-typo", moduleAnswering("namespace.delete", "{"), "trimtab.dev/point", "namespace.delete")
	w.awaitState("typo", "Failed")
	w.awaitState("other-typo", "Failed")
	e.awaitMetric(`trimtab_module_holds_everything{module="typo",point="garbage.collect"} 1`)
	w.ownerless("waiting")
	doomed = w.inNewNamespace("waiting")
	doomed.owned("content")
	w.must(w.client.CoreV1().Namespaces().Delete(w.ctx, doomed.name, metav1.DeleteOptions{}))
	w.awaitEvent(w.name, "waiting", "WaitingForModule", "engine status typo")
	w.awaitEvent("default", doomed.name, "WaitingForModule")
	// No module asked to keep this one, so an owner that is made again does not rescue it.
	w.owned("waiting-owner")
	w.awaitRemaining("waiting<waiting-owner", "waiting-owner")
	doomed.awaitRemaining("content")
	w.must(w.configMaps().Delete(w.ctx, "typo", metav1.DeleteOptions{}))
	w.activate("other-typo", moduleAnswering("namespace.delete", "{}"), "trimtab.dev/point", "namespace.delete")
	doomed.awaitRemaining()
	w.awaitRemaining("waiting-owner")
}

func TestCollectionGoesOnWhereAWriteOrAReferenceIsAtFault(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.defineKind("widgets", "Widget", "")
	e := w.garbageEngine()

	// The engine may not annotate a binding that grants more than it has.
	w.activateAnswer("garbage.collect", `{"afterSeconds": 3600} if input.object.name == "admins"`)
	bindings := w.client.RbacV1().RoleBindings(w.name)
	create(w, bindings, &rbacv1.RoleBinding{
		ObjectMeta: metav1.ObjectMeta{Name: "admins", OwnerReferences: []metav1.OwnerReference{refTo(w.owned("owner"))}},
		RoleRef:    rbacv1.RoleRef{Kind: "ClusterRole", Name: "cluster-admin"},
	})
	w.deleteConfigMap("owner", metav1.DeletePropagationBackground)
	w.awaitEvent(w.name, "admins", "CollectionDelayed")
	e.Kill()
	e = w.garbageEngine()
	e.awaitIdle("garbage_collector_attempt_to_delete")
	w.contains(w.cli(0, "uninstall", "--dry-run").stdout, "RoleBinding", "a module holds it")
	w.activateAnswer("garbage.collect", `{"afterSeconds": 1} if input.object.name == "admins"`)
	awaitGone(w, bindings, "admins")
	w.until("its record is gone", func() bool { return len(w.stored("trimtab.dev/work=hold")) == 0 })

	unserved := w.customObject("Widget", "w", "")
	unserved.APIVersion = "example.com/v1beta1"
	w.owned("of-widget", unserved)
	w.owned("malformed", metav1.OwnerReference{APIVersion: "v1", Kind: "ConfigMap", Name: "a/b", UID: "none"})
	w.awaitEvent(w.name, "malformed", "OwnerUnreadable", "ownerReferences", "a/b")
	w.awaitRemaining("malformed<a/b", "of-widget<w")
	w.kubectl("", "-n", w.name, "delete", "widget", "w")
	w.awaitRemaining("malformed<a/b")
}

func TestNoOrderAndNoForeignFinalizerKeepsANamespaceFromBeingEmptied(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	namespaces := w.client.CoreV1().Namespaces()
	e := w.engine("--controllers=namespace", "--replace=namespace,protection")
	w.activateAnswer("namespace.delete", `{"first": ["persistentvolumeclaims", "configmaps"]}`)
	podIsDeleted := func() bool { return get(w, w.pods(), "p").DeletionTimestamp != nil }

	w.fillAndDeleteNamespace("mounted", func() { w.podWithVolumes("p", "n", claimVolume(w.claim("data").Name)) })
	w.until("the pod is being deleted", podIsDeleted)
	w.deletePod("p")

	w.fillAndDeleteNamespace("foreign", func() {
		w.owned("content")
		ns := get(w, namespaces, w.name)
		ns.Spec.Finalizers = []corev1.FinalizerName{"example.com/other"}
		w.must(errorOf(namespaces.Finalize(w.ctx, ns, metav1.UpdateOptions{})))
	})
	w.awaitRemaining()
	awaitGone(w, namespaces, "mounted")
	get(w, namespaces, "foreign")

	// The engine cannot know what this finalizer waits for.
	e.Kill()
	w.engine("--controllers=namespace", "--replace=namespace", "--namespace-order-timeout=1s")
	w.fillAndDeleteNamespace("operated", func() {
		w.podWithVolumes("p", "n")
		create(w, w.client.CoreV1().ConfigMaps(w.name), &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: "c", Finalizers: []string{"example.com/after-pods"}},
		})
	})
	w.until("the pod is being deleted", podIsDeleted)
	w.awaitEvent("default", w.name, "OrderAbandoned")
}
