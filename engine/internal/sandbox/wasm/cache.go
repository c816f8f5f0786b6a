package wasm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/sets"
)

// The cache has a folder for each module. The names keep them apart from anything else in --cache-dir.
const (
	entryPrefix   = "trimtab-wasm-"
	scratchPrefix = "trimtab-compiling-"
)

const (
	// Past maxCacheSize, the entries that were used longest ago are removed. So is one that is not used for maxCacheAge.
	maxCacheSize = 256 << 20
	maxCacheAge  = 30 * 24 * time.Hour
	// maxScratchAge is longer than any compile. An older scratch folder was left by a process that died.
	maxScratchAge = 24 * time.Hour
)

// diskCache is --cache-dir. It is only ever an aid: every failure of the disk means compiling without it.
// Several processes may share it.
type diskCache struct {
	// dir is absolute, because a worker has another working directory. It is empty if there is no cache.
	dir string
}

// find returns the folder with a module's compiled code, or "". It records the use.
// A folder is there only if a worker has compiled the module within its limits.
func (c diskCache) find(module digest) string {
	if c.dir == "" {
		return ""
	}
	folder := c.pathOf(module)
	if _, err := os.Stat(folder); err != nil {
		return ""
	}
	now := time.Now()
	_ = os.Chtimes(folder, now, now) // A cache that is read-only still serves.
	return folder
}

func (c diskCache) pathOf(module digest) string {
	return filepath.Join(c.dir, fmt.Sprintf("%s%x", entryPrefix, module))
}

// scratch returns a new, empty folder for a worker to compile into, or "" if none can be made. The caller removes it.
func (c diskCache) scratch() string {
	if c.dir != "" {
		_ = os.MkdirAll(c.dir, 0o700) // If this fails, so does the next call.
	}
	// With no cache, this is in the system's folder for temporary files.
	folder, err := os.MkdirTemp(c.dir, scratchPrefix)
	if err != nil {
		return ""
	}
	folder, _ = filepath.Abs(folder) // A failure gives "".
	return folder
}

// keep makes a scratch folder a module's entry. It then prunes the entries, but for those that inUse names.
func (c diskCache) keep(scratch string, module digest, inUse []digest) {
	if c.dir == "" {
		return
	}
	_ = os.Rename(scratch, c.pathOf(module)) // Another process may have been first.
	needed := sets.New[string]()
	for _, used := range append(inUse, module) {
		needed.Insert(c.pathOf(used))
	}
	c.prune(needed, time.Now())
}

type cacheEntry struct {
	path     string
	lastUsed time.Time
}

func (c diskCache) prune(needed sets.Set[string], now time.Time) {
	for _, scratch := range c.list(scratchPrefix) {
		if now.Sub(scratch.lastUsed) > maxScratchAge {
			_ = os.RemoveAll(scratch.path) // The next prune tries again.
		}
	}
	var total int64
	for _, entry := range c.list(entryPrefix) {
		total += sizeOf(entry.path)
		isSurplus := total > maxCacheSize || now.Sub(entry.lastUsed) > maxCacheAge
		if isSurplus && !needed.Has(entry.path) {
			_ = os.RemoveAll(entry.path)
		}
	}
}

// list returns the folders whose names have a prefix, the one that was used last first.
func (c diskCache) list(prefix string) (entries []cacheEntry) {
	all, _ := os.ReadDir(c.dir) // What cannot be read is not pruned.
	for _, file := range all {
		if info, err := file.Info(); err == nil && strings.HasPrefix(file.Name(), prefix) {
			entries = append(entries, cacheEntry{path: filepath.Join(c.dir, file.Name()), lastUsed: info.ModTime()})
		}
	}
	slices.SortFunc(entries, func(a, b cacheEntry) int { return b.lastUsed.Compare(a.lastUsed) })
	return entries
}

func sizeOf(folder string) (size int64) {
	// Another process may remove the folder meanwhile, which only ends the walk.
	_ = filepath.WalkDir(folder, func(_ string, file fs.DirEntry, err error) error {
		if err != nil || file.IsDir() {
			return err
		}
		info, err := file.Info()
		if err == nil {
			size += info.Size()
		}
		return err
	})
	return size
}
