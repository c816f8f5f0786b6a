package garbage

import (
	"errors"
	"testing"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func kindNamed(group, version, resource, kind string) *kube.Kind {
	return &kube.Kind{
		GroupVersionResource: schema.GroupVersionResource{Group: group, Version: version, Resource: resource},
		Kind:                 kind,
		Namespaced:           true,
	}
}

func configMap(name string, owners ...metav1.OwnerReference) *item {
	return &item{kind: kindNamed("", "v1", "configmaps", "ConfigMap"), namespace: "ns", name: name, uid: types.UID(name), owners: owners}
}

func refTo(kind, name string) metav1.OwnerReference {
	return metav1.OwnerReference{APIVersion: "v1", Kind: kind, Name: name, UID: types.UID(name)}
}

func TestAnObjectIsSettledOnlyWhileEveryOwnerIsTheOneThatItNames(t *testing.T) {
	g := newGraph()
	waiting, elsewhere := configMap("waiting"), configMap("elsewhere")
	waiting.deletingDependents, elsewhere.namespace = true, "other"
	for _, it := range []*item{configMap("owner"), waiting, elsewhere} {
		g.put(it)
	}
	renamed := refTo("ConfigMap", "owner")
	renamed.Name = "other"
	for _, c := range []struct {
		name    string
		owners  []metav1.OwnerReference
		settled bool
	}{
		{"no owner", nil, true},
		{"a living owner", []metav1.OwnerReference{refTo("ConfigMap", "owner")}, true},
		{"its kind in lower case", []metav1.OwnerReference{refTo("configmap", "owner")}, true},
		{"one of two is gone", []metav1.OwnerReference{refTo("ConfigMap", "owner"), refTo("ConfigMap", "gone")}, false},
		{"its UID under another kind", []metav1.OwnerReference{refTo("Secret", "owner")}, false},
		{"its UID under another name", []metav1.OwnerReference{renamed}, false},
		{"in another namespace", []metav1.OwnerReference{refTo("ConfigMap", "elsewhere")}, false},
		{"deleted in the foreground", []metav1.OwnerReference{refTo("ConfigMap", "waiting")}, false},
	} {
		if got := g.isSettled(configMap("dependent", c.owners...)); got != c.settled {
			t.Errorf("%s: settled is %t", c.name, got)
		}
	}
}

func TestTheGraphsIndexesFollowEachVersionOfAnObject(t *testing.T) {
	g, blocking := newGraph(), refTo("ConfigMap", "owner")
	blocking.BlockOwnerDeletion = new(true)
	held := configMap("dependent", blocking)
	held.record = "{}"
	g.put(held)
	if !g.isBlocked("owner") || len(g.heldFor("owner")) != 1 {
		t.Fatal("a blocking, held dependent is not found by its owner")
	}
	g.put(configMap("dependent", refTo("ConfigMap", "owner")))
	if g.isBlocked("owner") || len(g.heldFor("owner")) != 0 || len(g.dependentsOf("owner")) != 1 {
		t.Error("the earlier version still counts")
	}
	g.remove("dependent")
	if len(g.items)+len(g.dependents)+len(g.held) != 0 {
		t.Errorf("the graph keeps %v, %v and %v", g.items, g.dependents, g.held)
	}
}

func TestARecordCountsOnlyForItsObjectAndOwners(t *testing.T) {
	it := configMap("a", refTo("ConfigMap", "owner"))
	for text, want := range map[string]bool{
		``:                                    false,
		`{`:                                   false,
		`{"version":2,"of":["a","owner"]}`:    true,
		`{"version":1,"of":["a","owner"]}`:    true,
		`{"version":2,"of":["copy","owner"]}`: false,
		`{"version":2,"of":["a","earlier"]}`:  false,
	} {
		if _, found := recordOf(text, it, time.Now()); found != want {
			t.Errorf("%s: found is %t", text, found)
		}
	}
}

func TestOnlyAHeldClaimsReferenceToItsStatefulSetPodIsRenamed(t *testing.T) {
	claims := kindNamed("", "v1", "persistentvolumeclaims", "PersistentVolumeClaim")
	for _, c := range []struct {
		kind        *kube.Kind
		name, owner string
		want        string
	}{
		{claims, "data-db-1", "db-1", "db-1" + heldSuffix},
		{claims, "data-db-1", "db-1" + heldSuffix, "db-1" + heldSuffix},
		{claims, "db-1-scratch", "db-1", "db-1"},
		{configMap("").kind, "data-db-1", "db-1", "db-1"},
	} {
		got := ownersWhileHeld(&item{kind: c.kind, name: c.name, owners: []metav1.OwnerReference{refTo("Pod", c.owner)}})[0]
		if got.Name != c.want || ownerName(got) != "db-1" {
			t.Errorf("%s of %s: got %s", c.name, c.owner, got.Name)
		}
	}
}

func TestAnOwnersKindIsExtinctOnlyIfNoVersionIsServedOrAway(t *testing.T) {
	widgets := *kindNamed("example.com", "v2", "widgets", "Widget")
	c := &Controller{}
	c.catalog.Store(&kube.Catalog{
		Preferred: []kube.Kind{widgets},
		Served:    map[schema.GroupVersionKind]kube.Kind{widgets.GVK(): widgets},
		Failed:    map[schema.GroupVersion]error{{Group: "away.example.com", Version: "v2"}: errors.New("away")},
	})
	for apiVersion, want := range map[string]struct{ served, kindRemoved bool }{
		"example.com/v2":      {served: true},
		"example.com/v1":      {served: true},
		"away.example.com/v1": {},
		"gone.example.com/v1": {kindRemoved: true},
	} {
		_, served, kindRemoved := c.kindOf(metav1.OwnerReference{APIVersion: apiVersion, Kind: "Widget"})
		if served != want.served || kindRemoved != want.kindRemoved {
			t.Errorf("%s: served is %t, and extinct %t", apiVersion, served, kindRemoved)
		}
	}
}
