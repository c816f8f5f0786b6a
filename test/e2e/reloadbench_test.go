package e2e

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/experimental"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/pairs"
)

// BenchmarkReload times a ConfigMap's write until it is Active, tests included.
func BenchmarkReload(b *testing.B) {
	w := ownWorld(b)
	cacheDir := filepath.Join(w.dir, "compiled")
	flags := []string{"--controllers=storage", "--hostpath-root", filepath.Join(w.dir, "volumes"), "--cache-dir", cacheDir}
	e := w.engine(flags...)
	read := func(path string) string {
		text, err := os.ReadFile(path)
		w.must(err)
		return string(text)
	}
	plugin := w.buildPlugin("plugins/aws-ebs")
	// Its own path, which is among its data, makes each binary one that no cache has seen.
	fresh := func() []byte {
		return bytes.ReplaceAll(plugin, []byte("plugins/aws-ebs"), fmt.Appendf(nil, "plugins/%07d", shared.worlds.Add(1)))
	}
	activation := func(content files) (map[string]float64, string) {
		events, err := w.configMaps().Watch(w.ctx, metav1.ListOptions{FieldSelector: "metadata.name=m"})
		w.must(err)
		defer events.Stop()
		start, written := time.Now(), false
		w.put("m", content)
		for event := range events.ResultChan() {
			state := event.Object.(*corev1.ConfigMap).Labels["trimtab.dev/state"]
			if written = written || state == ""; written && (state == "Active" || state == "Failed") {
				return map[string]float64{"ms": time.Since(start).Seconds() * 1000}, state
			}
		}
		return nil, "the watch ended"
	}
	inGo := func() (map[string]float64, string) {
		return activation(files{
			"plugin.wasm.zst": w.compress(fresh()),
			"tests.yaml":      read(checkout + "/plugins/aws-ebs/tests.yaml"),
		})
	}
	bare := func(name string, workers int) pairs.Side {
		return pairs.Side{Name: name, Run: func() (map[string]float64, string) {
			runtime, binary := wazero.NewRuntime(w.ctx), fresh()
			defer runtime.Close(w.ctx)
			start := time.Now()
			w.must(errorOf(runtime.CompileModule(experimental.WithCompilationWorkers(w.ctx, workers), binary)))
			return map[string]float64{"ms": time.Since(start).Seconds() * 1000}, "Active"
		}}
	}
	pairs.Compare(b, pairs.Rounds, bare("a bare wazero compile", 1), bare("the same, on every core", runtime.GOMAXPROCS(0)),
		pairs.Side{Name: "Go", Run: inGo},
		pairs.Side{Name: "Rego", Run: func() (map[string]float64, string) {
			return activation(files{
				"policy.rego": read(checkout+"/policies/aws-ebs/policy.rego") + fmt.Sprintln("#", shared.worlds.Add(1)),
				"tests.yaml":  read(checkout + "/policies/aws-ebs/tests.yaml"),
			})
		}})

	// wazero writes its cache after each compile, and at no other time.
	stamps := func() (all []string) {
		w.must(filepath.Walk(cacheDir, func(path string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				all = append(all, fmt.Sprint(path, info.ModTime()))
			}
			return err
		}))
		return all
	}
	cached := len(stamps())
	inGo()
	before := stamps()
	equal(w, "files in the cache after one more compile", cached+1, len(before))
	w.must(e.Stop())
	start := time.Now()
	w.engine(flags...)
	b.ReportMetric(time.Since(start).Seconds()*1000, "warm-restart-ms")
	equal(w, "the cache after a restart", before, stamps())
}
