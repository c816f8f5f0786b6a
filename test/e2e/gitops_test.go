package e2e

import (
	"fmt"
	"math/rand/v2"
	"os"
	"strings"
	"sync"
	"testing"

	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"sigs.k8s.io/yaml"
)

func (w *world) replaceIn(file, old, edited string) {
	w.t.Helper()
	text, err := os.ReadFile(file)
	w.must(err)
	w.must(os.WriteFile(file, []byte(strings.Replace(string(text), old, edited, 1)), 0o644))
}

// kustomizeExample copies the example, for this world's engine.
func (w *world) kustomizeExample() (dir string) {
	w.t.Helper()
	dir = w.folder("repository", nil)
	w.must(os.CopyFS(dir, os.DirFS("testdata/kustomize")))
	w.replaceIn(dir+"/kustomization.yaml", "namespace: trimtab", "namespace: "+w.home)
	return dir
}

// applyUnpruned returns the name of the kustomization's one ConfigMap.
func (w *world) applyUnpruned(dir string) string {
	w.t.Helper()
	applied := w.kubectl(w.kubectl("", "kustomize", dir), "apply", "-f", "-", "-o", "name")
	return strings.TrimSpace(strings.TrimPrefix(applied, "configmap/"))
}

func TestARevertInTheKustomizeExampleServesWithoutPruning(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	dir := w.kustomizeExample()
	good := w.awaitState(w.applyUnpruned(dir), "Active").Active

	w.replaceIn(dir+"/fast-disks/policy.rego", "\n", "\n# bad\n")
	bad := w.applyUnpruned(dir)
	w.until("the edit serves", func() bool { return w.awaitState(bad, "Active").Active != good })

	w.replaceIn(dir+"/fast-disks/policy.rego", "# bad\n", "")
	reverted := w.applyUnpruned(dir)
	if reverted != bad {
		t.Fatalf("the revert is ConfigMap %s, which the newer %s supersedes", reverted, bad)
	}
	w.until("the revert serves", func() bool { return w.awaitState(reverted, "Active").Active == good })
}

func TestArgoCallsASupersededTextDegraded(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	w.activate("m-1", signing("good"), "trimtab.dev/module", "m")
	w.activate("m-2", signing("bad"), "trimtab.dev/module", "m")
	w.awaitState("m-1", "Superseded")
	status, message := w.argoHealth(get(w, w.configMaps(), "m-1"))
	equal(w, "Argo CD's health", "Degraded", status)
	w.contains(message, "m-2 is newer")

	text, err := os.ReadFile(checkout + "/examples/argo-cd/application.yaml")
	w.must(err)
	var application map[string]any
	w.must(yaml.Unmarshal(text, &application))
	options, _, err := unstructured.NestedStringSlice(application, "spec", "syncPolicy", "syncOptions")
	w.must(err)
	w.contains(strings.Join(options, " "), "PruneLast=true")
}

func TestPackedModulesThatShareALargeFileBuildUnderKustomize(t *testing.T) {
	t.Parallel()
	w, _, _ := newStorageWorld(t)
	// Any file that is too large for one ConfigMap is split as Wasm is, and this one needs no compiler.
	noise := make([]byte, 200_000)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	large := fmt.Sprintf("package noise\n# %x\n", noise)
	module := w.folder("m", withFile(withFile(signing("me"), "a.rego", large), "b.rego", large))
	dir := w.folder("repository", files{
		"kustomization.yaml": "resources: [one.yaml, two.yaml]",
		"one.yaml":           w.cli(0, "pack", module, "--name=one").stdout,
		"two.yaml":           w.cli(0, "pack", module, "--name=two").stdout,
	})
	w.kubectl(w.kubectl("", "kustomize", dir), "apply", "-f", "-")
	equal(w, "the revision", w.awaitState("one", "Active").Active, w.awaitState("two", "Active").Active)
}

func TestAPushDuringAPromotionIsAConflict(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		// shadow is the shadow's name. pushed is what a teammate pushes just before the request.
		shadow, pushed, request string
	}{
		"to the shadow, before its delete":   {"m-shadow", "m-shadow", "DELETE "},
		"to the shadow, after it was listed": {"m-shadow", "m-shadow", "configmaps/trimtab-part-"},
		"to the module that it replaces":     {"m-shadow", "m", "PUT "},
		"to a shadow that becomes active":    {"m", "m", "PUT "},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w, _, _ := newStorageWorld(t)
			push := func(name, text string) {
				content := signing(text)
				if name == c.shadow {
					content["module.yaml"] = "mode: shadow\nreplaces: m\n"
				}
				w.cli(0, "push", w.folder(name, content))
			}
			push("m", "old")
			if c.shadow != "m" {
				push(c.shadow, "compared")
			}

			w.kubeconfig = w.cluster.Kubeconfig
			p := w.proxy()
			var once sync.Once
			p.before.Store(new(func(request string) bool {
				if strings.Contains(request, c.request) {
					once.Do(func() { push(c.pushed, "newer") })
				}
				return true
			}))
			w.contains(w.cli(2, "promote", c.shadow, p.flag).stderr, "conflict", "ConfigMap "+c.pushed+" ")
			w.contains(get(w, w.configMaps(), c.pushed).Data["policy.rego"], "newer")
		})
	}
}

func TestAShadowWhoseStatusIsOfAnEarlierTextIsNotPromoted(t *testing.T) {
	t.Parallel()
	w, _, e := newStorageWorld(t)
	w.cli(0, "push", "--shadow", w.folder("m", signing("compared")))
	e.Kill()
	w.kubectl("", "-n", w.home, "patch", "configmap", "m-shadow", "-p", `{"data": {"more.rego": "package more"}}`)
	w.contains(w.cli(2, "promote", "m", "--wait=false").stderr, "conflict", "has a new text")
	get(w, w.configMaps(), "m-shadow")
}
