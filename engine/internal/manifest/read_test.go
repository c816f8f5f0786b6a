package manifest_test

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/manifest"
)

func pod(name string) string {
	return `{"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "` + name + `"}}`
}

func names(objects []manifest.Object, err error) string {
	if err != nil {
		return err.Error()
	}
	var all []string
	for _, obj := range objects {
		all = append(all, obj.Name)
	}
	return strings.Join(all, " ")
}

func TestEachFormThatKubectlReads(t *testing.T) {
	for form, text := range map[string]string{
		"documents":          "---\n" + pod("a") + "\n---\n# nothing\n--- # b\n" + pod("b") + "\n---\n",
		"JSON values":        pod("a") + "\n" + pod("b"),
		"JSON and then YAML": pod("a") + "\n---\napiVersion: v1\nkind: Pod\nmetadata: {name: b}\n",
		"flow YAML":          "{apiVersion: v1, kind: List, items: [" + pod("a") + ", " + pod("b") + "]}",
		"a typed list":       `{"apiVersion": "v1", "kind": "PodList", "items": [` + pod("a") + ", " + pod("b") + "]}",
		"a list in a list":   "apiVersion: v1\nkind: List\nitems:\n- " + pod("a") + "\n- {apiVersion: v1, kind: List, items: [" + pod("b") + "]}",
	} {
		if got := names(manifest.ReadPath("-", strings.NewReader(text))); got != "a b" {
			t.Errorf("%s: got %s", form, got)
		}
	}
}

func TestAFolderIsItsManifests(t *testing.T) {
	dir := t.TempDir()
	add := func(name, text string) {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	add("1.yaml", pod("a"))
	add("2.JSON", pod("b"))
	add("README.md", "text")
	add("._1.yaml", "\x00")
	if got := names(manifest.ReadPath(dir, nil)); got != "a b" {
		t.Errorf("got %s", got)
	}
	add("kustomization.yaml", "namePrefix: prod-")
	if got := names(manifest.ReadPath(dir, nil)); !strings.Contains(got, "kubectl kustomize") {
		t.Errorf("got %s", got)
	}
}

func TestAFilePastTheLimitIsRefusedUnread(t *testing.T) {
	file, err := os.Create(filepath.Join(t.TempDir(), "large.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	defer file.Close()
	if err := file.Truncate(manifest.MaxSize + 1); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{file.Name(), "-"} {
		if got := names(manifest.ReadPath(path, file)); !strings.Contains(got, "the limit is 64 MiB") {
			t.Errorf("%s: got %s", path, got)
		}
	}
}
