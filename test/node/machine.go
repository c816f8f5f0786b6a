package node

import (
	"debug/elf"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
)

// checkMachine returns an error that names everything that this machine lacks.
func checkMachine() error {
	if runtime.GOOS != "linux" {
		return fmt.Errorf("this needs root on Linux, and the system is %s; use a Linux virtual machine", runtime.GOOS)
	}
	if os.Geteuid() != 0 {
		return errors.New(`this needs root, to make namespaces and run containers; try sudo --preserve-env env "PATH=$PATH" make TARGET`)
	}

	var missing []string
	for _, program := range []struct{ name, debianPackage string }{
		{"containerd", "containerd"},
		{"containerd-shim-runc-v2", "containerd"},
		{"ctr", "containerd"},
		{"runc", "runc"},
		{"iptables", "iptables"},
		{"conntrack", "conntrack"},
		{"ip", "iproute2"},
	} {
		if _, err := exec.LookPath(program.name); err != nil {
			missing = append(missing, fmt.Sprintf("%s is not on PATH (Debian's package %s)", program.name, program.debianPackage))
		}
	}
	if _, err := findBusybox(); err != nil {
		missing = append(missing, err.Error())
	}
	if _, err := findCNIPlugins(); err != nil {
		missing = append(missing, err.Error())
	}
	if len(missing) > 0 {
		return fmt.Errorf("programs are missing; on Debian 12, .ci/node gets them:\n  %s", strings.Join(missing, "\n  "))
	}
	return nil
}

// findBusybox returns the path of a busybox that can run in an image with no C library.
func findBusybox() (string, error) {
	path, err := exec.LookPath("busybox")
	if err != nil {
		return "", errors.New("busybox is not on PATH (Debian's package busybox-static)")
	}
	if err := checkStatic(path); err != nil {
		return "", fmt.Errorf("%w (Debian's package busybox-static)", err)
	}
	return path, nil
}

func checkStatic(path string) error {
	file, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("read %s: %w", path, err)
	}
	defer file.Close()
	if slices.ContainsFunc(file.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP }) {
		return fmt.Errorf("%s is not statically linked", path)
	}
	return nil
}

// findCNIPlugins returns the first folder that has the reference CNI plugins.
func findCNIPlugins() (string, error) {
	dirs := append(filepath.SplitList(os.Getenv("CNI_PATH")), "/usr/lib/cni", "/opt/cni/bin")
	for _, dir := range dirs {
		lacks := func(plugin string) bool {
			_, err := os.Stat(filepath.Join(dir, plugin))
			return err != nil
		}
		if !slices.ContainsFunc([]string{"ptp", "host-local", "loopback"}, lacks) {
			return filepath.Abs(dir)
		}
	}
	return "", errors.New("the CNI plugins are not in $CNI_PATH, /usr/lib/cni or /opt/cni/bin (Debian's package containernetworking-plugins)")
}
