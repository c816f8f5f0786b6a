package cli

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

const rustTarget = "wasm32-unknown-unknown"

// readSource is artifact.ReadFolder, and also builds a folder that has a Cargo.toml.
func readSource(ctx context.Context, dir string, progress io.Writer) (*artifact.Source, error) {
	if _, err := os.Stat(filepath.Join(dir, "Cargo.toml")); err != nil {
		return artifact.ReadFolder(ctx, dir, progress)
	}
	for _, pattern := range []string{"[^.]*.go", "[^.]*.rego"} {
		if others, _ := fs.Glob(os.DirFS(dir), pattern); others != nil {
			return nil, fmt.Errorf("%s holds both Cargo.toml and %s, and a module is in one language", dir, others[0])
		}
	}
	_, _ = fmt.Fprintf(progress, "building %s for Wasm\n", dir)
	built, err := buildRust(ctx, dir)
	if err != nil {
		return nil, err
	}
	return artifact.ReadBuilt(dir, built)
}

func buildRust(ctx context.Context, dir string) ([]byte, error) {
	target, err := cargoTargetDir(dir)
	if err != nil {
		return nil, fmt.Errorf("no folder to build %s in; set CARGO_TARGET_DIR: %w", dir, err)
	}
	var stderr bytes.Buffer
	cmd := exec.CommandContext(ctx, "cargo", "build", "--quiet", "--release", "--lib", "--target", rustTarget,
		"--target-dir", target, "--message-format", "json-render-diagnostics")
	cmd.Dir, cmd.Stderr = dir, &stderr
	messages, err := cmd.Output()
	switch {
	case errors.Is(err, exec.ErrNotFound):
		return nil, fmt.Errorf("%s holds Rust source, and cargo is not on PATH", dir)
	case err != nil && strings.Contains(stderr.String(), "target may not be installed"):
		return nil, fmt.Errorf("%s holds Rust source, and Rust's Wasm target is not installed; with rustup: rustup target add %s",
			dir, rustTarget)
	case err != nil:
		return nil, fmt.Errorf("%s does not build: %w\n%s", dir, err, bytes.TrimSpace(stderr.Bytes()))
	}
	path := builtWasm(messages)
	if path == "" {
		return nil, fmt.Errorf(`%s builds no Wasm; its Cargo.toml needs crate-type = ["cdylib"] under [lib]`, dir)
	}
	return os.ReadFile(path)
}

// cargoTargetDir returns cargo's build folder, which is kept between runs because serde is slow to build.
// Each module has its own. In a shared folder, cargo would confuse two crates with the same name.
func cargoTargetDir(dir string) (string, error) {
	if chosen := os.Getenv("CARGO_TARGET_DIR"); chosen != "" {
		return filepath.Abs(chosen)
	}
	abs, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	cache, err := os.UserCacheDir()
	sum := sha256.Sum256([]byte(abs))
	return filepath.Join(cache, "trimtab", "cargo", fmt.Sprintf("%s-%x", filepath.Base(abs), sum[:6])), err
}

// builtWasm returns the path of the .wasm file in cargo's JSON messages.
// The module is the last artifact, because it depends on all the others.
func builtWasm(messages []byte) string {
	var last []string
	for line := range bytes.Lines(messages) {
		var message struct{ Filenames []string }
		if json.Unmarshal(line, &message) == nil && message.Filenames != nil {
			last = message.Filenames
		}
	}
	for _, path := range last {
		if strings.HasSuffix(path, ".wasm") {
			return path
		}
	}
	return ""
}
