package controlplane

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"syscall"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

// cache keeps programs as KEY/bin/NAME. An entry appears whole, by a rename,
// and never changes, so readers take no lock.
type cache struct {
	dir      string
	progress io.Writer
}

// Cached returns the cache's folder for key, which install fills once. The folder that install is given
// does not exist yet, and must end up with the program bin/NAME.
func Cached(ctx context.Context, key, name string, progress io.Writer, install func(dir string) error) (string, error) {
	c, err := openCache(progress)
	if err != nil {
		return "", err
	}
	_, err = c.fill(ctx, key, name, install)
	return filepath.Join(c.dir, key), err
}

func openCache(progress io.Writer) (cache, error) {
	root := os.Getenv(envCache)
	if root == "" {
		user, err := os.UserCacheDir()
		if err != nil {
			return cache{}, fmt.Errorf("%w; set %s to a folder for downloads", err, envCache)
		}
		root = filepath.Join(user, "trimtab")
	}
	dir, err := filepath.Abs(filepath.Join(root, runtime.GOOS+"-"+runtime.GOARCH))
	return cache{dir: dir, progress: progress}, err
}

func (c cache) lookup(key, name string) (string, bool) {
	path := filepath.Join(c.dir, key, "bin", name)
	return path, isExecutable(path)
}

// fill has install make the entry, unless another process gets there first.
// The folder that install is given does not exist yet.
func (c cache) fill(ctx context.Context, key, name string, install func(dir string) error) (string, error) {
	lock, err := c.lock(ctx, key)
	if err != nil {
		return "", err
	}
	defer lock.Close()
	path, ok := c.lookup(key, name)
	if ok {
		return path, nil
	}

	entry := filepath.Join(c.dir, key)
	partial := entry + ".partial"
	// Either may be left from a killed run or a half-deleted cache.
	if err := errors.Join(os.RemoveAll(partial), os.RemoveAll(entry)); err != nil {
		return "", err
	}
	defer os.RemoveAll(partial)
	if err := install(partial); err != nil {
		return "", err
	}
	if !isExecutable(filepath.Join(partial, "bin", name)) {
		return "", fmt.Errorf("%s has no bin/%s", key, name)
	}
	return path, os.Rename(partial, entry)
}

// lock is held until the file is closed or the process dies. It polls because
// a blocking flock cannot be cancelled.
func (c cache) lock(ctx context.Context, key string) (*os.File, error) {
	if err := os.MkdirAll(c.dir, 0o755); err != nil {
		return nil, err
	}
	file, err := os.OpenFile(filepath.Join(c.dir, key+".lock"), os.O_CREATE|os.O_RDWR, 0o644)
	if err != nil {
		return nil, err
	}
	announced := false
	err = wait.PollUntilContextCancel(ctx, 100*time.Millisecond, true, func(context.Context) (bool, error) {
		err := syscall.Flock(int(file.Fd()), syscall.LOCK_EX|syscall.LOCK_NB)
		if !errors.Is(err, syscall.EWOULDBLOCK) {
			return true, err
		}
		if !announced {
			announced = true
			fmt.Fprintf(c.progress, "waiting for another process to fetch %s\n", key)
		}
		return false, nil
	})
	if err != nil {
		_ = file.Close()
		return nil, fmt.Errorf("lock %s: %w", file.Name(), err)
	}
	return file, nil
}
