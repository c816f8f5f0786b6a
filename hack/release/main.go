// Command release builds what users install: `image` an OCI archive, and `dist`
// the binaries and the packed modules. The same source, version and Go give the
// same bytes. `publish` pushes the image and the chart to a registry.
//
// It is a module of its own, to keep go-containerregistry out of the engine's.
package main

import (
	"cmp"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"strings"
)

const (
	product    = "trimtab"
	modulePath = "github.com/trimtab/trimtab"
)

// release is one run's settings. Its paths are absolute.
type release struct {
	checkout, out, scratch string
	version                string
	helm                   string // only publish needs it
}

func main() {
	if err := run(); err != nil {
		fmt.Fprintln(os.Stderr, "release:", err)
		os.Exit(1)
	}
}

func run() (err error) {
	var r release
	flag.StringVar(&r.checkout, "checkout", "../..", "the top of the repository")
	flag.StringVar(&r.out, "out", "../../dist", "the folder to write to")
	flag.StringVar(&r.version, "version", "devel", "the image's tag, and what engine version prints")
	flag.StringVar(&r.helm, "helm", "helm", "the program that packages and pushes the chart")
	arch := flag.String("arch", "", "the image's architecture (default: this machine's); for publish, a list (default: amd64 arm64)")
	registry := flag.String("registry", "", "where publish pushes to, such as ghcr.io/example")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64", "the binaries of dist")
	flag.Parse()
	what := strings.Join(flag.Args(), " ")
	if what != "image" && what != "dist" && what != "publish" {
		return errors.New("usage: release [flags] image|dist|publish")
	}
	if !regexp.MustCompile(`^\w[\w.-]{0,127}$`).MatchString(r.version) {
		return fmt.Errorf("VERSION is %q, which cannot tag an image; use letters, digits, _, . and -", r.version)
	}
	if r.out, err = filepath.Abs(r.out); err != nil {
		return err
	}
	if r.checkout, err = filepath.Abs(r.checkout); err != nil {
		return err
	}
	if r.scratch, err = os.MkdirTemp("", "trimtab-release-"); err != nil {
		return err
	}
	defer func() { _ = os.RemoveAll(r.scratch) }()
	switch what {
	case "image":
		return r.writeImage(cmp.Or(*arch, runtime.GOARCH))
	case "publish":
		return r.publish(*registry, strings.Fields(cmp.Or(*arch, "amd64 arm64")))
	default:
		return r.dist(strings.Fields(*platforms))
	}
}

func (r release) write(f file) error {
	if err := os.MkdirAll(r.out, 0o755); err != nil {
		return err
	}
	path := filepath.Join(r.out, f.name)
	if err := os.WriteFile(path, f.content, 0o644); err != nil {
		return err
	}
	fmt.Println(path)
	return nil
}
