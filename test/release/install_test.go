//go:build release

package release

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

const modulePath = "github.com/trimtab/trimtab"

func TestGoInstall(t *testing.T) {
	repository, home := t.TempDir(), t.TempDir()
	git := []string{"GIT_CONFIG_GLOBAL=" + os.DevNull, "GIT_CONFIG_NOSYSTEM=1", "GIT_ALLOW_PROTOCOL=file"}
	files := publish(t, repository, git)

	// A module cache of its own keeps this tag out of the user's, which serves the dependencies.
	run(t, checkout, nil, "go", "mod", "download")
	downloads := filepath.Join(strings.TrimSpace(run(t, checkout, nil, "go", "env", "GOMODCACHE")), "cache", "download")
	run(t, home, append(git,
		"GIT_CONFIG_COUNT=1", "GIT_CONFIG_KEY_0=url.file://"+repository+".insteadOf", "GIT_CONFIG_VALUE_0=https://"+modulePath,
		"GOPROXY=file://"+downloads, "GONOPROXY="+modulePath, "GOSUMDB=off", "GOMODCACHE="+filepath.Join(home, "mod"), "GOBIN="+home,
		// The last two let it reuse the packages that the other tests compile.
		"GOFLAGS=-modcacherw -trimpath", "CGO_ENABLED=0",
	), "go", "install", modulePath+"/cmd/engine@"+version)

	// The go command has checked the module's zip. That has no links, and no other modules.
	for _, name := range files {
		_, err := os.Stat(filepath.Join(home, "mod", modulePath+"@"+version, name))
		if err != nil && !strings.HasPrefix(name, "hack/") && !strings.HasPrefix(name, "examples/") {
			t.Errorf("the module's zip lacks %s", name)
		}
	}
	doMainJob(t, filepath.Join(home, "engine"))
}

// publish commits and tags the checkout's files as they are now, in a new repository.
func publish(t *testing.T, repository string, env []string) (files []string) {
	t.Helper()
	listed := run(t, checkout, nil, "git", "ls-files", "-z", "--cached", "--others", "--exclude-standard")
	for name := range strings.SplitSeq(strings.TrimSuffix(listed, "\x00"), "\x00") {
		from, to := filepath.Join(checkout, name), filepath.Join(repository, name)
		must(t, os.MkdirAll(filepath.Dir(to), 0o755))
		target, err := os.Readlink(from)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil:
			must(t, os.Symlink(target, to))
		default:
			must(t, os.WriteFile(to, read(t, checkout, name), 0o644))
		}
		files = append(files, name)
	}
	run(t, repository, env, "git", "init")
	run(t, repository, env, "git", "add", "--force", ".")
	run(t, repository, env, "git", "-c", "user.name=test", "-c", "user.email=test@example.com", "commit", "--message=Publish")
	run(t, repository, env, "git", "tag", version)
	return files
}
