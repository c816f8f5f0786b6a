//go:build release

package release

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestDist(t *testing.T) {
	dist := build(t, "dist")
	archive := fmt.Sprintf("trimtab-%s-%s-%s.tar.gz", version, runtime.GOOS, runtime.GOARCH)
	names := []string{archive}
	for folder, prefix := range map[string]string{"plugins": "plugin-", "policies": "policy-"} {
		modules, err := filepath.Glob(filepath.Join(checkout, folder, "*", "tests.yaml"))
		must(t, err)
		for _, tests := range modules {
			names = append(names, prefix+filepath.Base(filepath.Dir(tests))+".yaml")
		}
	}
	var want []string
	for _, name := range names {
		want = append(want, fmt.Sprintf("%x  %s\n", sha256.Sum256(read(t, dist, name)), name))
	}
	slices.Sort(want)
	if diff := cmp.Diff(want, slices.Sorted(strings.Lines(string(read(t, dist, "SHA256SUMS"))))); diff != "" {
		t.Errorf("SHA256SUMS (-want +got):\n%s", diff)
	}

	e := doMainJob(t, filepath.Join(untar(t, filepath.Join(dist, archive)), "engine"))
	// The first is Wasm in several parts, and the second Rego.
	e.kubectl("apply", "-f", filepath.Join(dist, "plugin-volume-sizing.yaml"), "-f", filepath.Join(dist, "policy-storage-tiers.yaml"))
	e.kubectl("-n", "trimtab", "wait", "cm/volume-sizing", "cm/storage-tiers",
		`--for=jsonpath={.metadata.labels.trimtab\.dev/state}=Active`, "--timeout=2m")
}

func read(t *testing.T, dir, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(filepath.Join(dir, name))
	must(t, err)
	return content
}
