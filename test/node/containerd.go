package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// containerdSocket is the default, and is private because /run is.
const containerdSocket = "/run/containerd/containerd.sock"

const containerdConfig = `version = 2
# This plugin would make a folder in the machine's /opt.
disabled_plugins = ["io.containerd.internal.v1.opt"]

[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = %q
# These three keep containerd from changing the machine's cgroups, AppArmor profiles and OOM priorities.
disable_cgroup = true
disable_apparmor = true
restrict_oom_score_adj = true

[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = %q
conf_dir = %q

[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
runtime_type = "io.containerd.runc.v2"
options = { BinaryName = %q }
`

// With ptp the node routes between pods, so kube-proxy's rules apply without the kernel's bridge filter.
const networkConfig = `{
  "name": "trimtab",
  "cniVersion": "1.0.0",
  "plugins": [{
    "type": "ptp",
    "ipam": {"type": "host-local", "ranges": [[{"subnet": "` + PodRange + `"}]], "routes": [{"dst": "0.0.0.0/0"}]}
  }]
}`

// runc fails on read-only cgroups unless it has this flag, for which containerd has no setting.
const runcWrapper = `#!/bin/sh
exec runc --rootless=true "$@"
`

func (c *Cluster) startContainerd(ctx context.Context) error {
	path, err := exec.LookPath("containerd")
	if err != nil {
		return err
	}
	plugins, err := findCNIPlugins()
	if err != nil {
		return err
	}

	configFile := filepath.Join(c.Dir, "containerd.toml")
	networkDir := filepath.Join(c.Dir, "cni")
	runc := filepath.Join(c.Dir, "runc-without-cgroups")
	err = errors.Join(
		os.Mkdir(networkDir, 0o755),
		os.WriteFile(filepath.Join(networkDir, "pods.conflist"), []byte(networkConfig), 0o644),
		os.WriteFile(runc, []byte(runcWrapper), 0o755),
		os.WriteFile(configFile, fmt.Appendf(nil, containerdConfig, Busybox, plugins, networkDir, runc), 0o644),
	)
	if err != nil {
		return err
	}

	_, err = c.StartServer(ctx, path, []string{"--config=" + configFile}, func(ctx context.Context) error {
		// Without a socket, ctr waits for a second before it tries again.
		if _, err := os.Stat(containerdSocket); err != nil {
			return err
		}
		return ctr(ctx, "version")
	})
	return err
}

// LoadImage adds the images of an OCI or Docker archive to the node, under the names that the archive gives them.
func (c *Cluster) LoadImage(ctx context.Context, archive string) error {
	return ctr(ctx, "images", "import", archive)
}

func ctr(ctx context.Context, args ...string) error {
	own := []string{"--address=" + containerdSocket, "--namespace=k8s.io"}
	_, err := output(exec.CommandContext(ctx, "ctr", append(own, args...)...))
	return err
}
