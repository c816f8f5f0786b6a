package wasm

import (
	"errors"
	"os"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"

	w "github.com/trimtab/trimtab/engine/internal/sandbox/wasm/wasmtest"
)

// answerOnce loads a module in a new Runtime, asks it, and closes it.
func answerOnce(t *testing.T, cacheDir string) {
	t.Helper()
	t.Run("load", func(t *testing.T) {
		program := start(t, newRuntime(t, Config{Timeout: patient, CacheDir: cacheDir}), w.Guest{Answer: "{}"}.Binary())
		if got, err := program.Decide(t.Context(), claim("")); got != "{}" {
			t.Errorf("got %s, %v", got, err)
		}
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// cachedFile returns the one compiled module in a cache.
func cachedFile(t *testing.T, cacheDir string) (path string, size int64) {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(cacheDir, entryPrefix+"*", "*", "*"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the cache has %q, %v", files, err)
	}
	info, err := os.Stat(files[0])
	check(t, err)
	return files[0], info.Size()
}

func TestACachedFileThatIsCutShortIsReplaced(t *testing.T) {
	dir := t.TempDir()
	answerOnce(t, dir)
	path, whole := cachedFile(t, dir)
	for _, size := range []int64{0, 9, whole / 2, whole - 1} {
		check(t, os.Truncate(path, size))
		answerOnce(t, dir)
		if _, got := cachedFile(t, dir); got != whole {
			t.Errorf("cut to %d bytes, it now has %d of %d", size, got, whole)
		}
	}
}

func TestAModuleLoadsWhenNothingCanBeWritten(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	check(t, os.WriteFile(file, nil, 0o600))
	answerOnce(t, filepath.Join(file, "cache"))
	t.Setenv("TMPDIR", file)
	answerOnce(t, "")
}

// A limit on the size of files stands in for a full disk. The worker inherits it.
func TestAModuleLoadsWhenTheDiskIsFull(t *testing.T) {
	dir := t.TempDir()
	var before syscall.Rlimit
	check(t, syscall.Getrlimit(syscall.RLIMIT_FSIZE, &before))
	r := newRuntime(t, Config{Timeout: patient, CacheDir: dir})
	check(t, syscall.Setrlimit(syscall.RLIMIT_FSIZE, &syscall.Rlimit{Cur: 16, Max: before.Max}))
	code, err := r.Compile(t.Context(), "m.wasm", w.Guest{Answer: "{}"}.Binary())
	check(t, errors.Join(syscall.Setrlimit(syscall.RLIMIT_FSIZE, &before), err))
	code.Close()
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the cache has %v, %v", left, err)
	}
}

func TestTheCacheIsPruned(t *testing.T) {
	c := diskCache{dir: t.TempDir()}
	now := time.Now()
	const day, half = 24 * time.Hour, maxCacheSize / 2
	needed := sets.New(filepath.Join(c.dir, entryPrefix+"old, and in use"))
	folders := []struct {
		name  string
		age   time.Duration
		size  int64
		stays bool
	}{
		{entryPrefix + "new", 0, half, true},
		{entryPrefix + "fits", day, half, true},
		{entryPrefix + "does not fit", 2 * day, 1, false},
		{entryPrefix + "old, and in use", 99 * day, 0, true},
		{scratchPrefix + "running", time.Hour, 0, true},
		{scratchPrefix + "abandoned", 2 * day, 0, false},
		{"somebody else's", 99 * day, half, true},
	}
	for _, f := range folders {
		folder := filepath.Join(c.dir, f.name)
		file := filepath.Join(folder, "code")
		check(t, errors.Join(os.Mkdir(folder, 0o700), os.WriteFile(file, nil, 0o600), os.Truncate(file, f.size)))
		check(t, os.Chtimes(folder, now, now.Add(-f.age)))
	}
	c.prune(needed, now)
	for _, f := range folders {
		if _, err := os.Stat(filepath.Join(c.dir, f.name)); (err == nil) != f.stays {
			t.Errorf("%s: %v", f.name, err)
		}
	}
	c.prune(needed, now.Add(maxCacheAge+time.Hour))
	if left := c.list(entryPrefix); len(left) != 1 {
		t.Errorf("a month later, the cache has %v", left)
	}
}
