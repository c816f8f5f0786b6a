package store

import (
	"bytes"
	"encoding/json"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

func names(entries []*Entry) (all []string) {
	for _, e := range entries {
		all = append(all, e.Name)
	}
	return all
}

func TestTheNewestConfigMapComesFirst(t *testing.T) {
	at := func(name string, second int64, version string, state status.State) *Entry {
		return &Entry{
			Status:     status.Status{State: state},
			ObjectMeta: metav1.ObjectMeta{Name: name, ResourceVersion: version, CreationTimestamp: metav1.Unix(second, 0)},
		}
	}
	want := []*Entry{
		at("a second later", 2, "5", status.Superseded),
		at("unseen, written last", 1, "10", ""),
		at("unseen", 1, "9", ""),
		at("serving, with a status written since", 1, "20", status.Active),
		at("superseded", 1, "30", status.Superseded),
	}
	got := slices.Clone(want)
	slices.Reverse(got)
	if diff := cmp.Diff(names(want), names(NewestFirst(got))); diff != "" {
		t.Error(diff)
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

func TestAnEntryListsThePartsThatItNeeds(t *testing.T) {
	unlabelled := &corev1.ConfigMap{Data: map[string]string{"p.wasm.zst.parts": encode(manifest{Parts: []string{"module"}})}}
	h := history.History{Module: "m", Revisions: []history.Saved{{}, {Parts: []string{"history"}}}}
	kept := &corev1.ConfigMap{
		ObjectMeta: metav1.ObjectMeta{Name: HistoryName("m"), Labels: map[string]string{storeLabel: storeHistory}},
		Data:       map[string]string{historyKey: encode(h)},
	}
	for want, cm := range map[string]*corev1.ConfigMap{"module": unlabelled, "history": kept} {
		if e := NewEntry(cm); e.IsPart || !slices.Equal(e.Parts, []string{want}) {
			t.Errorf("the %s is read as %+v", want, e)
		}
	}
	if _, parts := split("", []byte("content"), 10); !NewEntry(parts[0]).IsPart {
		t.Error("a part is not read as one")
	}
}
