package artifact

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// builtName is the file that a folder of Go or Rust source becomes.
const builtName = "plugin.wasm"

// ReadFolder reads the module in dir. If dir holds Go source, ReadFolder builds it,
// and ignores any Wasm beside it as an old build.
func ReadFolder(ctx context.Context, dir string, progress io.Writer) (*Source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("a module is a folder: %w", err)
	}
	var isGo, isRego bool
	for _, entry := range entries {
		r, _ := roleOf(entry.Name())
		isRego = isRego || r == regoFile
		isGo = isGo || (strings.HasSuffix(entry.Name(), ".go") && !strings.HasSuffix(entry.Name(), "_test.go"))
	}
	if isGo && isRego {
		return nil, fmt.Errorf("%s holds both Go and Rego source, and a module is one or the other", dir)
	}
	if isRego {
		if err := checkLayout(dir); err != nil {
			return nil, err
		}
	}
	var built []byte
	if isGo {
		_, _ = fmt.Fprintf(progress, "building %s for Wasm\n", dir)
		built, err = buildGo(ctx, dir)
		if err != nil {
			return nil, err
		}
	}
	return ReadBuilt(dir, built)
}

// ReadBuilt reads the module in dir. Unless built is nil, it takes the place of any Wasm there.
func ReadBuilt(dir string, built []byte) (*Source, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, err
	}
	files := Files{}
	for _, entry := range entries {
		plain, _ := cutPacking(entry.Name())
		r, misnamed := roleOf(plain)
		if entry.IsDir() || (r == wasmFile && built != nil) {
			continue
		}
		if r == ignored && misnamed == nil {
			// Read warns about ignored files. After a build, leave them out, because the build may have embedded them.
			if built == nil {
				files[entry.Name()] = readHead(filepath.Join(dir, entry.Name()))
			}
			continue
		}
		files[entry.Name()], err = readFile(filepath.Join(dir, entry.Name()))
		if err != nil {
			return nil, err
		}
	}
	if built != nil {
		files[builtName] = built
	}
	if err := files.addIncluded(dir); err != nil {
		return nil, fmt.Errorf("%s/%w", filepath.Clean(dir), err)
	}
	s, err := read(files)
	if err == nil && s.hasOwnAndRemoteWasm() {
		s, err = s.withOwnWasm()
	}
	if err != nil {
		return nil, fmt.Errorf("%s/%w", filepath.Clean(dir), err)
	}
	if built == nil {
		s.Warnings = append(s.Warnings, subfolderWarnings(dir, entries)...)
	}
	return s, nil
}

// checkLayout catches layouts that are common in OPA projects, in which rules or
// tests would be silently left out.
func checkLayout(dir string) error {
	return fs.WalkDir(os.DirFS(dir), ".", func(name string, entry fs.DirEntry, _ error) error {
		if entry == nil || name == "." {
			return nil
		}
		switch r, _ := roleOf(entry.Name()); {
		case entry.IsDir() && strings.HasPrefix(entry.Name(), "."):
			return fs.SkipDir
		case !entry.IsDir() && r != ignored && name != entry.Name():
			return fmt.Errorf("%s: a ConfigMap has no folders, so this would be left out; move it up into %s", filepath.Join(dir, name), dir)
		}
		return nil
	})
}

// readFile stops just past MaxSize, which is enough for Read to refuse the file.
func readFile(path string) ([]byte, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return io.ReadAll(io.LimitReader(f, MaxSize+1))
}

func buildGo(ctx context.Context, dir string) ([]byte, error) {
	scratch, err := os.MkdirTemp("", "trimtab-build-")
	if err != nil {
		return nil, err
	}
	defer func() { _ = os.RemoveAll(scratch) }()
	out := filepath.Join(scratch, builtName)
	// Leave out paths, the build id and the VCS stamp, so that the same source gives the same revision.
	cmd := exec.CommandContext(ctx, "go", "build", "-buildmode=c-shared", "-trimpath", "-buildvcs=false", "-ldflags=-buildid=", "-o", out, ".")
	cmd.Dir = dir
	cmd.Env = append(os.Environ(), "GOOS=wasip1", "GOARCH=wasm", "CGO_ENABLED=0")
	output, err := cmd.CombinedOutput()
	if errors.Is(err, exec.ErrNotFound) {
		return nil, fmt.Errorf("%s holds Go source, and go is not on PATH", dir)
	} else if err != nil {
		return nil, fmt.Errorf("%s does not build: %w\n%s", dir, err, bytes.TrimSpace(output))
	}
	return readFile(out)
}
