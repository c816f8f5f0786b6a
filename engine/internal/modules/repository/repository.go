// Package repository finds the modules in a folder that has them at any depth.
package repository

import (
	"bytes"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

// folder is what decides whether a folder is a module.
type folder struct {
	path string
	// isModule means that it has a file which only a module has. hasRego alone may be a library.
	isModule, hasRego bool
	// hasRules means that some of the Rego is not tests.
	hasRules bool
	// scenarios is the path of its scenarios.yaml, or empty.
	scenarios string
}

// Contents is the folders of a repository.
type Contents struct {
	// Modules is sorted by the modules' names. It is nil if the root is a module itself, or has none below it.
	Modules   []string
	Libraries []string
}

// Find looks through the folders under root.
//
// A folder with only Rego is a library if a module includes it, if it is named lib, or if it has only tests.
// Any other is a module, so that a misspelt package gives an error, and does not leave the module out.
func Find(root string) (c Contents, _ error) {
	top, _, err := inspect(root)
	if err != nil || top.isModule || top.hasRego {
		return c, nil //nolint:nilerr // Reading it as a module gives the error.
	}
	w := walker{seen: map[string]bool{}}
	if err := w.walk(root); err != nil {
		return c, err
	}

	var included []string
	for _, f := range w.found {
		included = append(included, artifact.Includes(f.path)...)
	}
	for _, f := range w.found {
		if !f.isModule && (!f.hasRules || isLibrary(root, f.path, included)) {
			c.Libraries = append(c.Libraries, f.path)
		} else {
			c.Modules = append(c.Modules, f.path)
		}
	}

	slices.SortStableFunc(c.Modules, func(a, b string) int { return strings.Compare(filepath.Base(a), filepath.Base(b)) })
	for i := 1; i < len(c.Modules); i++ {
		if name := filepath.Base(c.Modules[i]); name == filepath.Base(c.Modules[i-1]) {
			return Contents{}, fmt.Errorf("%s and %s would both be the module %s; rename one", c.Modules[i-1], c.Modules[i], name)
		}
	}
	return c, nil
}

func isLibrary(root, dir string, included []string) bool {
	inside, _ := filepath.Rel(root, dir) // dir was found under root
	if slices.Contains(strings.Split(filepath.ToSlash(inside), "/"), "lib") {
		return true
	}
	return slices.ContainsFunc(included, func(path string) bool {
		isItsFile := artifact.IsRegoFile(filepath.Base(path)) && filepath.Dir(path) == dir
		return path == dir || isItsFile || strings.HasPrefix(dir, path+string(filepath.Separator))
	})
}

type walker struct {
	// seen has the real path of each folder, so that a cycle of links ends.
	seen  map[string]bool
	found []folder
}

func (w *walker) walk(dir string) error {
	resolved, err := filepath.EvalSymlinks(dir)
	if err == nil {
		resolved, err = filepath.Abs(resolved)
	}
	if err != nil || w.seen[resolved] {
		return err
	}
	w.seen[resolved] = true

	f, subfolders, err := inspect(dir)
	if isRoot := len(w.seen) == 1; f.scenarios != "" && !isRoot {
		return fmt.Errorf("%s would not run; move its scenarios to the root's scenarios.yaml, or test its folder as a root", f.scenarios)
	}
	if f.isModule || f.hasRego {
		w.found = append(w.found, f)
	}
	if err != nil || f.isModule {
		return err
	}
	for _, subfolder := range subfolders {
		if err := w.walk(subfolder); err != nil {
			return err
		}
	}
	return nil
}

func inspect(dir string) (f folder, subfolders []string, _ error) {
	f.path = filepath.Clean(dir)
	entries, err := os.ReadDir(dir)
	for _, entry := range entries {
		name := entry.Name()
		path := filepath.Join(dir, name)
		switch {
		case strings.HasPrefix(name, "."):
		case isFolder(path, entry):
			if !isSkipped(path) {
				subfolders = append(subfolders, path)
			}
		case artifact.IsRegoFile(name):
			f.hasRego = true
			f.hasRules = f.hasRules || !strings.HasSuffix(name, "_test.rego")
		case strings.HasPrefix(strings.ToLower(name), "scenarios.y"):
			f.scenarios = path
		case artifact.IsModuleFile(name) || isGuestSource(path):
			f.isModule = true
		}
	}
	return f, subfolders, err
}

// isSkipped reports whether a folder holds other people's code, or build output. A module may still have such a name.
func isSkipped(dir string) bool {
	if !slices.Contains([]string{"node_modules", "target", "testdata", "vendor"}, filepath.Base(dir)) {
		return false
	}
	_, err := os.Stat(filepath.Join(dir, "module.yaml"))
	return err != nil
}

func isFolder(path string, entry fs.DirEntry) bool {
	if entry.Type()&fs.ModeSymlink == 0 {
		return entry.IsDir()
	}
	target, err := os.Stat(path)
	return err == nil && target.IsDir()
}

// isGuestSource reports whether a file shows that its folder is a module in Go or Rust, and not some other program.
func isGuestSource(path string) bool {
	isGo := strings.HasSuffix(path, ".go")
	if !isGo && filepath.Base(path) != "Cargo.toml" {
		return false
	}
	text, _ := os.ReadFile(path) // A file that cannot be read shows nothing.
	if isGo {
		return bytes.Contains(text, []byte(`/trimtab/sdk"`)) && regexp.MustCompile(`(?m)^\x{feff}?package main\b`).Match(text)
	}
	return bytes.Contains(text, []byte("cdylib")) && bytes.Contains(text, []byte("trimtab"))
}
