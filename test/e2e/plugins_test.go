package e2e

import (
	"os"
	"os/exec"
	"path/filepath"

	"github.com/klauspost/compress/zstd"
)

// buildPlugin compiles a folder of the checkout to Wasm.
func (w *world) buildPlugin(folder string) []byte {
	w.t.Helper()
	output := filepath.Join(w.dir, "plugin.wasm")
	build := exec.CommandContext(w.ctx, "go", "build", "-buildmode=c-shared", "-o", output, filepath.Join(checkout, folder))
	build.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	w.must(build.Run())
	binary, err := os.ReadFile(output)
	w.must(err)
	return binary
}

// compress returns the content of a .zst file.
func (w *world) compress(content []byte) string {
	w.t.Helper()
	encoder, err := zstd.NewWriter(nil, zstd.WithEncoderLevel(zstd.SpeedBetterCompression))
	w.must(err)
	return string(encoder.EncodeAll(content, nil))
}
