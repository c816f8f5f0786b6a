package controlplane

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"

	"k8s.io/apimachinery/pkg/util/version"
)

// source is a tool's pinned module under hack/tools.
type source struct {
	tool tool
	dir  string
	key  string // changes with the pins, so that a stale build is never used
}

func findSource(t tool) (source, error) {
	root, err := findToolsDir()
	if err != nil {
		return source{}, err
	}
	dir := filepath.Join(root, t.module)
	pins, err := os.ReadFile(filepath.Join(dir, "go.mod"))
	if err != nil {
		return source{}, err
	}
	sum := sha256.Sum256(pins)
	return source{tool: t, dir: dir, key: fmt.Sprintf("go-%s-%x", t.name, sum[:6])}, nil
}

// findToolsDir looks above this file and then, since -trimpath hides where
// that is, above the working directory.
func findToolsDir() (string, error) {
	_, file, _, _ := runtime.Caller(0)
	cwd, _ := os.Getwd()
	for _, dir := range []string{filepath.Dir(file), cwd} {
		for ; filepath.IsAbs(dir) && dir != filepath.Dir(dir); dir = filepath.Dir(dir) {
			found := filepath.Join(dir, "hack", "tools")
			if _, err := os.Stat(filepath.Join(found, "etcd", "go.mod")); err == nil {
				return found, nil
			}
		}
	}
	return "", errors.New("hack/tools not found; run this inside a checkout of Trimtab")
}

func (s source) build(ctx context.Context, dir string, progress io.Writer) error {
	ldflags := "-s -w"
	if s.tool.module == "kubernetes" {
		stamp, err := s.kubernetesStamp(ctx)
		if err != nil {
			return err
		}
		ldflags += stamp
	}
	args := []string{"build"}
	if strings.HasSuffix(s.tool.name, ".test") {
		args = []string{"test", "-c", "-vet=off"}
	}
	if s.tool.module == "conformance" {
		// Kubernetes' tests mostly wait, and they compile much sooner without optimisation.
		args = append(args, "-gcflags=all=-N -l")
	}
	args = append(args, "-trimpath", "-ldflags", ldflags, "-o", filepath.Join(dir, "bin", s.tool.name), s.tool.pkg)
	cmd := s.goCommand(ctx, args...)
	return runStep(cmd, "building "+s.tool.name+" from source (once; this can take minutes)", progress)
}

// kubernetesStamp returns the linker flags without which the programs call
// themselves v0.0.0 and kubectl rejects the server's version.
func (s source) kubernetesStamp(ctx context.Context) (string, error) {
	var stderr strings.Builder
	cmd := s.goCommand(ctx, "list", "-m", "-f", "{{.Version}}", "k8s.io/kubernetes")
	cmd.Stderr = &stderr
	out, err := cmd.Output()
	if err != nil {
		return "", fmt.Errorf("go list in %s: %w\n%s", s.dir, err, &stderr)
	}
	v, err := version.ParseSemantic(strings.TrimSpace(string(out)))
	if err != nil {
		return "", err
	}
	var flags strings.Builder
	for _, pkg := range []string{"k8s.io/component-base/version", "k8s.io/client-go/pkg/version"} {
		fmt.Fprintf(&flags, " -X %[1]s.gitVersion=v%[2]s -X %[1]s.gitMajor=%[3]d -X %[1]s.gitMinor=%[4]d", pkg, v, v.Major(), v.Minor())
	}
	return flags.String(), nil
}

// goCommand overrides the settings that the caller may have made for other
// builds, such as -race or GOOS=wasip1.
func (s source) goCommand(ctx context.Context, args ...string) *exec.Cmd {
	cmd := exec.CommandContext(ctx, "go", args...)
	cmd.Dir = s.dir
	cmd.Env = append(cmd.Environ(), "GOWORK=off", "GOFLAGS=-buildvcs=false", "CGO_ENABLED=0",
		"GOOS="+runtime.GOOS, "GOARCH="+runtime.GOARCH)
	return cmd
}
