//go:build node

package chart

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"

	"github.com/trimtab/trimtab/test/controlplane"
)

const (
	// checkout is the top of the repository, from this folder.
	checkout = "../../.."

	// previousCommit is the release that the upgrade starts from.
	previousCommit = "edc3a85"
	currentTag     = "node-test"
)

// version is one build of Trimtab. Its folder has image.tar, bin/engine and deploy/chart.
type version struct {
	dir string
	tag string
}

func currentVersion(built string) version {
	return version{dir: filepath.Join(built, "current"), tag: currentTag}
}

func previousVersion(built string) version {
	return version{dir: filepath.Join(built, "previous"), tag: previousCommit}
}

func (v version) archive() string { return filepath.Join(v.dir, "image.tar") }
func (v version) engine() string  { return filepath.Join(v.dir, "bin", "engine") }
func (v version) chart() string   { return filepath.Join(v.dir, "deploy", "chart") }
func (v version) image() string   { return "trimtab:" + v.tag }

// build makes all that the tests need. It runs before the namespaces are entered, so it can download.
func build(ctx context.Context, dir string) error {
	if _, err := controlplane.Binary(ctx, "csi-provisioner", os.Stderr); err != nil {
		return err
	}
	if err := command(ctx, checkout, "go", "build", "-trimpath", "-o", dir+"/", "./test/node/cmd/..."); err != nil {
		return err
	}
	if err := currentVersion(dir).buildFrom(ctx, checkout); err != nil {
		return err
	}
	previous, err := controlplane.Cached(ctx, "trimtab-"+previousCommit, "engine", os.Stderr, func(entry string) error {
		return buildPrevious(ctx, filepath.Join(dir, "source"), entry)
	})
	if err != nil {
		return err
	}
	return os.Symlink(previous, previousVersion(dir).dir)
}

// buildPrevious unpacks the previous release's source in scratch, and builds it into dir.
func buildPrevious(ctx context.Context, scratch, dir string) error {
	if err := os.Mkdir(scratch, 0o755); err != nil {
		return err
	}
	archive := filepath.Join(scratch, "source.tar")
	// Git refuses a checkout of another user's, as under sudo, unless it is told to trust it.
	if err := command(ctx, checkout, "git", "-c", "safe.directory=*", "archive", "--output", archive, previousCommit); err != nil {
		return fmt.Errorf("%w; in a shallow clone, run git fetch --unshallow", err)
	}
	if err := command(ctx, scratch, "tar", "-xf", archive); err != nil {
		return err
	}
	return version{dir: dir, tag: previousCommit}.buildFrom(ctx, scratch)
}

// buildFrom fills the version's folder from a source tree.
func (v version) buildFrom(ctx context.Context, source string) error {
	if err := command(ctx, source, "make", "--silent", "image", "VERSION="+v.tag, "DIST="+v.dir, "ARCH="+runtime.GOARCH); err != nil {
		return err
	}
	written := filepath.Join(v.dir, fmt.Sprintf("trimtab-%s-linux-%s.oci.tar", v.tag, runtime.GOARCH))
	if err := os.Rename(written, v.archive()); err != nil {
		return err
	}
	if err := os.CopyFS(v.chart(), os.DirFS(filepath.Join(source, "deploy", "chart"))); err != nil {
		return err
	}
	return v.extractEngine(ctx)
}

// extractEngine takes the binary for commands such as engine push out of the image, which saves a second build.
func (v version) extractEngine(ctx context.Context) error {
	bin := filepath.Dir(v.engine())
	if err := os.Mkdir(bin, 0o755); err != nil {
		return err
	}
	listing, err := exec.CommandContext(ctx, "tar", "-xOf", v.archive(), "manifest.json").Output()
	if err != nil {
		return fmt.Errorf("read the manifest of %s: %w", v.archive(), err)
	}
	var images []struct{ Layers []string }
	if err := json.Unmarshal(listing, &images); err != nil {
		return err
	}
	if len(images) != 1 || len(images[0].Layers) != 1 {
		return errors.New("the archive should have one image with one layer")
	}
	return command(ctx, bin, "sh", "-c", `tar -xOf "$0" "$1" | tar -xz`, v.archive(), images[0].Layers[0])
}

// command runs a step of the build in dir, and shows its output.
func command(ctx context.Context, dir, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Dir = dir
	cmd.Env = append(cmd.Environ(), "CGO_ENABLED=0", "GOFLAGS=-buildvcs=false")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", cmd, err)
	}
	return nil
}
