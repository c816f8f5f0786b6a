//go:build release

package release

import (
	"bytes"
	"compress/gzip"
	"crypto/sha256"
	"debug/elf"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

// The archive is read here as the OCI image specification says, without the library that wrote it.
type descriptor struct {
	MediaType, Digest string
	Size              int
	Annotations       map[string]string
}

func (d descriptor) path() string { return "blobs/" + strings.Replace(d.Digest, ":", "/", 1) }

func (d descriptor) read(t *testing.T, layout, mediaType string) []byte {
	t.Helper()
	content := read(t, layout, d.path())
	if d.MediaType != "application/vnd.oci.image."+mediaType || d.Size != len(content) || d.Digest != digest(content) {
		t.Fatalf("%+v does not describe its %s", d, mediaType)
	}
	return content
}

func digest(content []byte) string { return fmt.Sprintf("sha256:%x", sha256.Sum256(content)) }

func decode[T any](t *testing.T, text []byte) (value T) {
	t.Helper()
	must(t, json.Unmarshal(text, &value))
	return value
}

func equal[T any](t *testing.T, what string, want, got T) {
	t.Helper()
	if diff := cmp.Diff(want, got); diff != "" {
		t.Fatalf("%s (-want +got):\n%s", what, diff)
	}
}

func TestImage(t *testing.T) {
	name := fmt.Sprintf("trimtab-%s-linux-%s.oci.tar", version, runtime.GOARCH)
	dist := build(t, "image")
	equal(t, "a second build", digest(read(t, dist, name)), digest(read(t, build(t, "image"), name)))

	layout := untar(t, filepath.Join(dist, name))
	equal(t, "oci-layout", map[string]string{"imageLayoutVersion": "1.0.0"}, decode[map[string]string](t, read(t, layout, "oci-layout")))
	index := decode[struct{ Manifests []descriptor }](t, read(t, layout, "index.json"))
	equal(t, "images", 1, len(index.Manifests))
	equal(t, "the tag", version, index.Manifests[0].Annotations["org.opencontainers.image.ref.name"])
	manifest := decode[struct {
		Config descriptor
		Layers []descriptor
	}](t, index.Manifests[0].read(t, layout, "manifest.v1+json"))
	equal(t, "layers", 1, len(manifest.Layers))
	type forDocker []struct {
		Config           string
		RepoTags, Layers []string
	}
	equal(t, "manifest.json", forDocker{{manifest.Config.path(), []string{"trimtab:" + version}, []string{manifest.Layers[0].path()}}},
		decode[forDocker](t, read(t, layout, "manifest.json")))

	image := decode[struct {
		OS, Architecture string
		Config           struct {
			User       string
			Entrypoint []string
			Labels     map[string]string
		}
		RootFS struct {
			DiffIDs []string `json:"diff_ids"`
		}
	}](t, manifest.Config.read(t, layout, "config.v1+json"))
	equal(t, "the platform", platform, image.OS+"/"+image.Architecture)
	equal(t, "the user", "65532:65532", image.Config.User)
	equal(t, "the entrypoint", []string{"/engine"}, image.Config.Entrypoint)
	equal(t, "the version's label", version, image.Config.Labels["org.opencontainers.image.version"])
	unzipped, err := gzip.NewReader(bytes.NewReader(manifest.Layers[0].read(t, layout, "layer.v1.tar+gzip")))
	must(t, err)
	layer, err := io.ReadAll(unzipped)
	must(t, err)
	equal(t, "diff_ids", []string{digest(layer)}, image.RootFS.DiffIDs)

	binary := filepath.Join(untar(t, filepath.Join(layout, manifest.Layers[0].path())), "engine")
	checkRunsAlone(t, binary)
	doMainJob(t, binary)
}

// checkRunsAlone checks that any user can run binary, with no other file.
func checkRunsAlone(t *testing.T, binary string) {
	t.Helper()
	info, err := os.Stat(binary)
	must(t, err)
	equal(t, "the binary's mode", 0o755, info.Mode())
	program, err := elf.Open(binary)
	must(t, err)
	defer program.Close()
	if slices.ContainsFunc(program.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP || p.Type == elf.PT_DYNAMIC }) {
		t.Error("the binary is not static")
	}
}

func TestAVersionThatCannotTagAnImageIsRefused(t *testing.T) {
	output, err := exec.CommandContext(t.Context(), "make", "-C", checkout, "image", "VERSION=v1+local", "DIST="+t.TempDir()).CombinedOutput()
	if err == nil || !strings.Contains(string(output), `VERSION is "v1+local", which cannot tag an image`) {
		t.Errorf("got %v:\n%s", err, output)
	}
}
