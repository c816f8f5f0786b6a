//go:build release

// Package release installs the engine in each way that a user can, outside the
// checkout, and has it do its main job on a real control plane.
package release

import (
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
)

const (
	// checkout is the top of the repository, from this folder.
	checkout = "../.."
	version  = "v0.0.1-test"
	platform = runtime.GOOS + "/" + runtime.GOARCH
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// run returns a command's standard output. env is added to the test's own.
func run(t *testing.T, dir string, env []string, name string, args ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), name, args...)
	cmd.Dir, cmd.Stderr = dir, &stderr
	cmd.Env = append(cmd.Environ(), env...)
	output, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s %s: %v\n%s%s", name, strings.Join(args, " "), err, output, &stderr)
	}
	return string(output)
}

// build runs a target of the Makefile, and returns the folder that it wrote to.
func build(t *testing.T, target string) string {
	t.Helper()
	out := filepath.Join(t.TempDir(), "a folder")
	run(t, checkout, nil, "make", target, "VERSION="+version, "DIST="+out, "ARCH="+runtime.GOARCH, "PLATFORMS="+platform)
	return out
}

// untar returns a new folder with an archive's files.
func untar(t *testing.T, archive string) string {
	t.Helper()
	dir := t.TempDir()
	run(t, dir, nil, "tar", "-xpf", archive)
	return dir
}
