// Command release builds what users install: `image` an OCI archive, and `dist`
// the binaries and the packed modules. The same source, version and Go give the
// same bytes.
//
// It is a module of its own, to keep go-containerregistry out of the engine's.
package main

import (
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
	arch := flag.String("arch", runtime.GOARCH, "the image's architecture")
	platforms := flag.String("platforms", "linux/amd64 linux/arm64 darwin/amd64 darwin/arm64", "the binaries of dist")
	flag.Parse()
	what := strings.Join(flag.Args(), " ")
	if what != "image" && what != "dist" {
		return errors.New("usage: release [flags] image|dist")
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
	if what == "image" {
		return r.image(*arch)
	}
	return r.dist(strings.Fields(*platforms))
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
