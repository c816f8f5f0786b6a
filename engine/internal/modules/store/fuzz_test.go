package store

import (
	"context"
	"encoding/json"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

// configMapServer serves ConfigMaps from memory, and counts the requests.
type configMapServer struct {
	typedcorev1.ConfigMapInterface
	all  []*corev1.ConfigMap
	gets int
}

func (s *configMapServer) Get(_ context.Context, name string, _ metav1.GetOptions) (*corev1.ConfigMap, error) {
	s.gets++
	for _, cm := range s.all {
		if cm.Name == name {
			return cm, nil
		}
	}
	return nil, apierrors.NewNotFound(corev1.Resource("configmaps"), name)
}

// FuzzAPackedModuleReadsBack packs into small parts, and reads the module as the engine does.
func FuzzAPackedModuleReadsBack(f *testing.F) {
	f.Add("p.wasm", []byte("\x00asm, and enough more to need several parts"), []byte("priority: 1"), uint8(0))
	f.Add("p.rego", []byte("package a\n# <\u2028>"), []byte{}, uint8(200))
	f.Fuzz(func(t *testing.T, name string, code, options []byte, size uint8) {
		want, err := artifact.Read(artifact.Files{name: code, "module.yaml": options})
		if err != nil {
			return
		}
		all, err := Bundle{Name: "m", Source: want}.pack(16 + int(size) + (len(code)+len(options))/100)
		if err != nil || len(all) > maxParts {
			return
		}
		var stored []*corev1.ConfigMap
		if text, err := json.Marshal(all); err != nil || json.Unmarshal(text, &stored) != nil {
			t.Fatalf("the ConfigMaps do not survive JSON: %v", err)
		}
		if got, err := readSource(t.Context(), &configMapServer{all: stored}, NewEntry(stored[len(stored)-1]).Files); err != nil ||
			got.Revision != want.Revision {
			t.Fatalf("%q is read back as %+v, %v", want.Files, got, err)
		}
	})
}

// FuzzManifest checks that a manifest gives exactly the parts that the collector keeps for it, or an error that names it.
func FuzzManifest(f *testing.F) {
	digests, parts := split("", []byte("one two "), 4)
	f.Add(encode(manifest{Version: formatVersion, Parts: digests}))
	f.Add(`{"version":2,"parts":["../x"]}`)
	f.Fuzz(func(t *testing.T, text string) {
		e := NewEntry(&corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{status.PointLabel: "p"}},
			Data:       map[string]string{"p.wasm" + manifestSuffix: text},
		})
		got, err := readSource(t.Context(), &configMapServer{all: parts}, e.Files)
		if err != nil {
			if !strings.HasPrefix(err.Error(), "p.wasm") {
				t.Fatalf("%v does not name the file", err)
			}
			return
		}
		want := strings.NewReplacer(digests[0], "one ", digests[1], "two ").Replace(strings.Join(e.Parts, ""))
		if string(got.Files["p.wasm"]) != want {
			t.Fatalf("got %q, want %q", got.Files, want)
		}
	})
}

// configMapClient is a client that has only ConfigMaps.
type configMapClient struct {
	kubernetes.Interface
	core coreClient
}

type coreClient struct {
	typedcorev1.CoreV1Interface
	server *configMapServer
}

func (c configMapClient) CoreV1() typedcorev1.CoreV1Interface         { return c.core }
func (c coreClient) ConfigMaps(string) typedcorev1.ConfigMapInterface { return c.server }

// FuzzStoredHistory checks that whatever a history says, a revision is restored only with the files that it names.
func FuzzStoredHistory(f *testing.F) {
	src, err := artifact.Read(artifact.Files{"p.rego": []byte("package a")})
	if err != nil {
		f.Fatal(err)
	}
	archive, err := history.NewArchive(src)
	if err != nil {
		f.Fatal(err)
	}
	digests, parts := split("", archive.Packed, 64)
	saved := history.Saved{Revision: src.Revision, Point: "p", Parts: digests}
	f.Add(encode(history.History{Version: formatVersion, Module: "m", Source: "m", Revisions: []history.Saved{saved}}))
	f.Add(`{"module":"m","pinned":"x","deleted":"2020-01-01T00:00:00Z","revisions":[null,{"revision":"a","parts":["","../x"]}]}`)
	f.Fuzz(func(t *testing.T, text string) {
		cm := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: HistoryName("m"), Labels: map[string]string{storeLabel: storeHistory}},
			Data:       map[string]string{historyKey: text},
		}
		h := NewEntry(cm).History
		if h == nil {
			return
		}
		s := Store{Client: configMapClient{core: coreClient{server: &configMapServer{all: parts}}}}
		for _, saved := range h.Revisions {
			if _, got, err := s.Restore(t.Context(), saved); err == nil && got.Revision != saved.Revision {
				t.Fatalf("revision %q is restored as %s", saved.Revision, got.Revision)
			}
		}
		status.Sum(status.Module{Name: "m", History: h, LabelLost: true}, nil, status.Points{Check: func(string) error { return nil }})
	})
}

// FuzzStoredReport checks that any Lease can be read, and summed up.
func FuzzStoredReport(f *testing.F) {
	report := status.Report{Points: []string{"p"}, Modules: map[string]status.ModuleReport{"m": {Fingerprint: "f", Error: "e"}}}
	f.Add(encodeReport(report))
	f.Add(encodePacked(report, shortestMessage))
	f.Fuzz(func(_ *testing.T, text string) {
		lease := NewLease("replica", status.Report{}, time.Time{})
		lease.Annotations[reportAnnotation] = text
		reports := []status.Report{NewReplica(lease).Report}
		status.Sum(status.Module{Name: "m", Point: "p", Fingerprint: "f"}, reports, status.Points{Check: func(string) error { return nil }})
	})
}
