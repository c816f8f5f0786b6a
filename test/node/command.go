package node

import (
	"fmt"
	"os/exec"
	"strings"
)

// output runs cmd and returns its standard output. If it fails, the error holds its standard error.
func output(cmd *exec.Cmd) (string, error) {
	var stderr strings.Builder
	cmd.Stderr = &stderr
	stdout, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("%s: %w: %s", cmd, err, strings.TrimSpace(stderr.String()))
	}
	return string(stdout), nil
}
