package controlplane

import (
	"context"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"
)

// Kubectl runs the real kubectl as the administrator, feeds it stdin, and
// returns its standard output. If it fails, the error holds its standard error.
func (c *Cluster) Kubectl(ctx context.Context, stdin string, args ...string) (string, error) {
	// Keep the user's own preferences and discovery cache out of it.
	env := []string{"KUBECACHEDIR=" + filepath.Join(c.Dir, "kubectl"), "KUBERC=off"}
	return c.runClient(ctx, "kubectl", env, stdin, args)
}

// Helm runs the real helm as Kubectl runs kubectl.
func (c *Cluster) Helm(ctx context.Context, args ...string) (string, error) {
	home := filepath.Join(c.Dir, "helm")
	env := []string{"KUBECACHEDIR=" + home, "HELM_CACHE_HOME=" + home, "HELM_CONFIG_HOME=" + home, "HELM_DATA_HOME=" + home}
	return c.runClient(ctx, "helm", env, "", args)
}

func (c *Cluster) runClient(ctx context.Context, name string, env []string, stdin string, args []string) (string, error) {
	path, err := Binary(ctx, name, c.progress)
	if err != nil {
		return "", err
	}
	var stdout, stderr strings.Builder
	cmd := exec.CommandContext(ctx, path, args...)
	cmd.Env = append(cmd.Environ(), "KUBECONFIG="+c.Kubeconfig)
	cmd.Env = append(cmd.Env, env...)
	cmd.Stdin = strings.NewReader(stdin)
	cmd.Stdout = &stdout
	cmd.Stderr = &stderr
	exited, err := startChild(cmd)
	if err == nil {
		err = <-exited
	}
	if err != nil {
		err = fmt.Errorf("%s %s: %w: %s", name, strings.Join(args, " "), err, strings.TrimSpace(stderr.String()))
	}
	return stdout.String(), err
}
