package controlplane

import (
	"context"
	"io"
	"os/exec"
	"strings"
)

func findConda() (string, bool) {
	for _, name := range []string{"micromamba", "mamba", "conda"} {
		if path, err := exec.LookPath(name); err == nil {
			return path, true
		}
	}
	return "", false
}

func (t tool) condaKey() string {
	return "conda-" + strings.ReplaceAll(t.conda, "=", "-")
}

// condaInstall makes dir an environment that holds spec. The programs are
// self-contained, so dir may be renamed afterwards.
func condaInstall(ctx context.Context, conda, spec, dir string, progress io.Writer) error {
	cmd := exec.CommandContext(ctx, conda, "create", "--yes", "--quiet", "--prefix", dir,
		"--override-channels", "--channel", "conda-forge", spec)
	return runStep(cmd, "installing "+spec+" from conda-forge", progress)
}
