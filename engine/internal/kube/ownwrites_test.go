package kube

import (
	"fmt"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func configMapAt(name string, version int) *corev1.ConfigMap {
	return &corev1.ConfigMap{ObjectMeta: metav1.ObjectMeta{Namespace: "ns", Name: name, ResourceVersion: fmt.Sprint(version)}}
}

func TestOurOwnWriteIsReadUntilTheStoreCatchesUp(t *testing.T) {
	c := Private(&Host{}, ConfigMaps())
	store := c.informer.GetStore()
	remember := func(obj any) error {
		c.Remember(obj.(*corev1.ConfigMap))
		return nil
	}
	for _, step := range []struct {
		story string
		do    func(obj any) error
		name  string
		at    int
		// byName and listed are the versions of "a" that reads then give.
		byName, listed string
	}{
		{"we create it", remember, "a", 2, "2", ""},
		{"the store gets it", store.Add, "a", 2, "2", "2"},
		{"we update it", remember, "a", 10, "10", "10"},
		{"an older response arrives late", remember, "a", 9, "10", "10"},
		{"the store gets an older version", store.Update, "a", 9, "10", "10"},
		{"the store gets somebody's later write", store.Update, "a", 11, "11", "11"},
		{"we update it again", remember, "a", 12, "12", "12"},
		{"somebody deletes it", store.Delete, "a", 13, "", ""},
		{"we create it, and its events are lost", remember, "a", 14, "14", ""},
		{"the store sees a later event of another object", store.Add, "b", 16, "", ""},
	} {
		if err := step.do(configMapAt(step.name, step.at)); err != nil {
			t.Fatal(err)
		}
		var byName, listed string
		if cm := c.GetIn("ns", "a"); cm != nil {
			byName = cm.ResourceVersion
		}
		for _, cm := range c.In("ns") {
			if cm.Name == "a" {
				listed = cm.ResourceVersion
			}
		}
		if byName != step.byName || listed != step.listed {
			t.Errorf("%s: read %q and listed %q; want %q and %q", step.story, byName, listed, step.byName, step.listed)
		}
	}
}

func TestWritesThatTheStoreHasAreForgotten(t *testing.T) {
	c := Private(&Host{}, ConfigMaps())
	for i := 1; i <= 10_000; i++ {
		written := configMapAt(fmt.Sprint(i), i)
		c.Remember(written)
		if err := c.informer.GetStore().Add(written); err != nil {
			t.Fatal(err)
		}
		if !c.IsOwnWrite(written) || c.IsOwnWrite(configMapAt(written.Name, i+1)) {
			t.Fatalf("write %d is not told from a later one", i)
		}
	}
	if kept := len(c.written.objects); kept > minPruneSize {
		t.Errorf("%d writes are remembered", kept)
	}
}
