package scaffold

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/trimtab/trimtab"
)

const (
	exampleRepository = "examples/policy-repo"
	// pipelineScript is the one file of a repository that is run.
	pipelineScript = "pipeline"
)

// WriteRepository creates the skeleton of a repository in a folder that is missing or empty.
// That is the example's, with one module and its scenario. It returns the names at the folder's top level.
func WriteRepository(dir string) (written []string, _ error) {
	if err := checkEmpty(dir); err != nil {
		return nil, err
	}
	all := files{}
	err := fs.WalkDir(trimtab.Sources(), exampleRepository, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := fs.ReadFile(trimtab.Sources(), path)
		all[strings.TrimPrefix(path, exampleRepository+"/")] = string(text)
		return err
	})
	if err != nil {
		return nil, err
	}
	// The first scenario is about the module that is kept. The README's last section is about the others.
	all["scenarios.yaml"], _, _ = strings.Cut(all["scenarios.yaml"], "\n\n")
	all["scenarios.yaml"] += "\n"
	all["README.md"], _, _ = strings.Cut(all["README.md"], "\n## The modules")

	if written, err = all.write(dir); err != nil {
		return nil, err
	}
	return written, os.Chmod(filepath.Join(dir, pipelineScript), 0o755)
}
