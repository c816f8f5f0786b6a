package registry

import (
	"bytes"
	"encoding/json"
	"maps"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

func names(entries []*Entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Name)
	}
	return all
}

func TestTheNewestConfigMapComesFirst(t *testing.T) {
	at := func(name string, second int64, version string, state State) *Entry {
		return &Entry{
			Status:     Status{State: state},
			ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, CreationTimestamp: metav1.Unix(second, 0)},
		}
	}
	want := []*Entry{
		at("a second later", 2, "5", Superseded),
		at("unseen, written last", 1, "10", ""),
		at("unseen", 1, "9", ""),
		at("serving, with a status written since", 1, "20", Active),
		at("superseded", 1, "30", Superseded),
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	if diff := cmp.Diff(names(want), names(NewestFirst(got))); diff != "" {
		t.Error(diff)
	}
}

func TestAPartIsCollectedOnlyAfterAGraceInWhichNothingNeededIt(t *testing.T) {
	part := func(digest, version string) *Entry {
		return NewEntry(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: PartName(digest), ResourceVersion: version, Labels: map[string]string{storeLabel: storePart}},
		})
	}
	unlabelled := NewEntry(&corev1.ConfigMap{Data: map[string]string{"p.wasm.zst.parts": encode(manifest{Parts: []string{"module"}})}})
	kept := NewEntry(&corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: HistoryName("m"), Labels: map[string]string{storeLabel: storeHistory}},
		Data:       map[string]string{historyKey: encode(History{Module: "m", Revisions: []Saved{{}, {Parts: []string{"history"}}}})},
	})
	c, start := &collector{}, time.Now()
	steady := []*Entry{unlabelled, kept, part("module", "1"), part("history", "2"), part("spare", "3")}
	for _, step := range []struct {
		after   time.Duration
		touched string
		want    []string
	}{
		{0, "4", nil},
		{collectGrace - time.Second, "5", nil},
		{collectGrace, "5", []string{PartName("spare")}},
		{2 * collectGrace, "5", []string{PartName("spare"), PartName("touched")}},
	} {
		got := c.overdue(append(steady, part("touched", step.touched)), start.Add(step.after))
		if diff := cmp.Diff(step.want, names(got)); diff != "" {
			t.Errorf("after %s: %s", step.after, diff)
		}
	}
}

func TestWhichReplicasCountAsAlive(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	me := newSelf(nil, clock, nil)
	lease := func(name, host string, pid int, age time.Duration) *Replica {
		return &Replica{ObjectMeta: metav1.ObjectMeta{Name: name}, Report: Report{Host: host, PID: pid}, Renewed: clock.Now().Add(-age)}
	}
	slowClock := lease("slow", "other", 1, time.Hour)
	me.recordRenewal(lease("slow", "other", 1, 2*time.Hour), slowClock)
	for name, c := range map[string]struct {
		replica *Replica
		want    bool
	}{
		"renewed lately":                   {lease("a", "other", os.Getpid(), time.Second), true},
		"expired":                          {lease("a", "other", 1, LeaseDuration), false},
		"this container, before a restart": {lease("a", me.report.Host, os.Getpid(), time.Second), false},
		"another process on this host":     {lease("a", me.report.Host, os.Getppid(), time.Second), true},
		"heard from, on a slow clock":      {slowClock, true},
		"this replica, cut off":            {lease(me.name, "", 0, time.Hour), true},
	} {
		if got := me.alive(c.replica); got != c.want {
			t.Errorf("%s: alive is %t", name, got)
		}
	}
	if clock.Step(LeaseDuration); me.alive(slowClock) {
		t.Error("a replica that fell silent is alive")
	}
}

func TestPackedConfigMapsCanBeAppliedAndHoldTheFiles(t *testing.T) {
	for seed := range uint64(12) {
		random := rand.NewChaCha8([32]byte{byte(seed)})
		wasm := make([]byte, rand.New(random).IntN(600_000))
		_, _ = random.Read(wasm)
		// JSON writes each < in six bytes.
		want := artifact.Files{"p.wasm": wasm, "module.yaml": bytes.Repeat([]byte("<"), rand.New(random).IntN(90_000))}
		src, err := artifact.Read(want)
		if err != nil {
			t.Fatal(err)
		}
		all, err := Bundle{Name: "m", Source: src}.Pack()
		if err != nil {
			t.Fatal(err)
		}
		parts := map[string][]byte{}
		for _, cm := range all {
			if applied, _ := json.Marshal(cm); len(applied) > 250<<10 {
				t.Errorf("seed %d: %s takes %d bytes in kubectl's annotation", seed, cm.Name, len(applied))
			}
			parts[cm.Name] = cm.BinaryData[partKey]
		}
		files := NewEntry(all[len(all)-1]).Files
		for name, content := range files {
			var m manifest
			if stem, ok := strings.CutSuffix(name, manifestSuffix); ok && json.Unmarshal(content, &m) == nil {
				for _, digest := range m.Parts {
					files[stem] = append(files[stem], parts[PartName(digest)]...)
				}
			}
		}
		if got, err := artifact.Read(files); err != nil || got.Revision != src.Revision {
			t.Errorf("seed %d: the packed module reads as another: %v", seed, err)
		}
	}
}

func TestEveryModuleHasAHistoryNameOfItsOwn(t *testing.T) {
	seen := map[string]bool{}
	for _, module := range []string{"a.b", "a-b", "A_b", strings.Repeat("x", 253), strings.Repeat("x", 252)} {
		name := HistoryName(module)
		if problems := validation.IsDNS1123Subdomain(name); problems != nil || seen[name] {
			t.Errorf("%s: repeated, or %v", name, problems)
		}
		seen[name] = true
	}
}

func FuzzUnarchive(f *testing.F) {
	want := artifact.Files{"policy.rego": []byte("package a"), strings.Repeat("long", 50) + ".rego": {}}
	packed, err := archive(want)
	if got, _ := unarchive(packed); err != nil || got.Digest() != want.Digest() {
		f.Fatalf("an archive reads back as %v, %v", got, err)
	}
	f.Add(packed)
	f.Add(packed[:len(packed)/2])
	f.Fuzz(func(t *testing.T, packed []byte) {
		files, _ := unarchive(packed)
		if size := len(bytes.Join(slices.Collect(maps.Values(files)), nil)); size > artifact.MaxSize {
			t.Errorf("unpacked %d bytes", size)
		}
	})
}
