package main

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
)

// dist writes all release files into one folder, because a release page has no subfolders.
func (r release) dist(platforms []string) error {
	var files []file
	for _, platform := range platforms {
		f, err := r.binaryArchive(platform)
		if err != nil {
			return err
		}
		files = append(files, f)
	}
	// One module may come in both languages, under one name.
	for _, kind := range []struct{ folder, prefix string }{{"plugins", "plugin-"}, {"policies", "policy-"}} {
		packed, err := r.packAll(kind.folder, kind.prefix)
		if err != nil {
			return err
		}
		files = append(files, packed...)
	}
	sums := file{name: "SHA256SUMS"}
	for _, f := range files {
		if err := r.write(f); err != nil {
			return err
		}
		sums.content = fmt.Appendf(sums.content, "%x  %s\n", sha256.Sum256(f.content), f.name)
	}
	return r.write(sums)
}

func (r release) binaryArchive(platform string) (file, error) {
	goos, arch, ok := strings.Cut(platform, "/")
	if !ok {
		return file{}, fmt.Errorf("PLATFORMS has %q; want OS/ARCH, such as linux/arm64", platform)
	}
	engine, err := r.executable(goos, arch)
	if err != nil {
		return file{}, err
	}
	content, err := compressedArchive(engine)
	return file{name: fmt.Sprintf("%s-%s-%s-%s.tar.gz", product, r.version, goos, arch), content: content}, err
}

// packAll runs engine pack, and so the tests, on each module in a folder.
func (r release) packAll(folder, prefix string) (files []file, err error) {
	engine, err := r.build(runtime.GOOS, runtime.GOARCH)
	if err != nil {
		return nil, err
	}
	modules, err := os.ReadDir(filepath.Join(r.checkout, folder))
	if err != nil {
		return nil, err
	}
	for _, module := range modules {
		if !module.IsDir() {
			continue
		}
		dir := filepath.Join(folder, module.Name())
		// A busy machine must not fail a module's tests.
		content, err := r.command(engine, "pack", dir, "--namespace=trimtab", "--output=yaml", "--decision-timeout=10s").Output()
		if err != nil {
			return nil, fmt.Errorf("pack %s: %w", dir, err)
		}
		files = append(files, file{name: prefix + module.Name() + ".yaml", content: content})
	}
	return files, nil
}
