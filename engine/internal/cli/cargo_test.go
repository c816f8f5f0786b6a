package cli

import (
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// write takes names and contents in turn.
func write(t *testing.T, dir string, pairs ...string) string {
	t.Helper()
	for i := 0; i < len(pairs); i += 2 {
		path := filepath.Join(dir, pairs[i])
		must(t, os.MkdirAll(filepath.Dir(path), 0o755))
		must(t, os.WriteFile(path, []byte(pairs[i+1]), 0o644))
	}
	return dir
}

func wantUnread(t *testing.T, dir, want string) {
	t.Helper()
	if _, err := readSource(t.Context(), dir, io.Discard); err == nil || !strings.Contains(err.Error(), want) {
		t.Errorf("got %v, want %q", err, want)
	}
}

func TestRustWithoutCargo(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	t.Setenv("CARGO_TARGET_DIR", t.TempDir())
	wantUnread(t, write(t, t.TempDir(), "Cargo.toml", ""), "cargo is not on PATH")
}

func TestRustBesideAnotherLanguage(t *testing.T) {
	for _, other := range []string{"main.go", "policy.rego"} {
		wantUnread(t, write(t, t.TempDir(), "Cargo.toml", "", other, ""), "both Cargo.toml and "+other)
	}
}

func TestModulesOfOneNameAreBuiltApart(t *testing.T) {
	t.Setenv("CARGO_TARGET_DIR", "")
	t.Setenv("HOME", t.TempDir())
	a, err := cargoTargetDir("a/keep")
	must(t, err)
	if b, err := cargoTargetDir("b/keep"); err != nil || a == b {
		t.Errorf("got %s and %s, %v", a, b, err)
	}
}
