package node

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
)

// isolateMounts arranges a new mount namespace so that the node's programs cannot change the machine.
func isolateMounts() error {
	// This comes first. Until the mounts are private, a change to them can reach the machine's own namespace.
	if err := mount("", "/", "", syscall.MS_REC|syscall.MS_PRIVATE); err != nil {
		return err
	}
	if err := mount("proc", "/proc", "proc", syscall.MS_NOSUID|syscall.MS_NODEV|syscall.MS_NOEXEC); err != nil {
		return err
	}
	for _, dir := range []string{"/run", "/var/lib", "/var/log"} {
		if err := mount("tmpfs", dir, "tmpfs", 0); err != nil {
			return err
		}
	}
	if err := protectSysfs(); err != nil {
		return err
	}
	if err := protectSysctls(); err != nil {
		return err
	}
	// Mount propagation to containers needs shared mounts. They are now shared only within this namespace and its children.
	return mount("", "/", "", syscall.MS_REC|syscall.MS_SHARED)
}

// protectSysfs makes /sys and every mount below it read-only. That covers the cgroups, in either version.
func protectSysfs() error {
	table, err := os.ReadFile("/proc/self/mounts")
	if err != nil {
		return err
	}
	for line := range strings.Lines(string(table)) {
		target := strings.Fields(line)[1]
		if target != "/sys" && !strings.HasPrefix(target, "/sys/") {
			continue
		}
		if err := makeReadOnly(target); err != nil {
			return err
		}
	}
	return nil
}

// protectSysctls makes the sysctls read-only, except those of the network, which belong to the namespace.
func protectSysctls() error {
	for _, dir := range []string{"/proc/sys", "/proc/sys/net"} {
		if err := mount(dir, dir, "", syscall.MS_BIND); err != nil {
			return err
		}
	}
	if err := makeReadOnly("/proc/sys"); err != nil {
		return err
	}

	// The kubelet exits unless these have the values that it wants, or it can write them. So each is covered with an ordinary file.
	for _, name := range []string{
		"vm/overcommit_memory", "vm/panic_on_oom",
		"kernel/panic", "kernel/panic_on_oops",
		"kernel/keys/root_maxkeys", "kernel/keys/root_maxbytes",
	} {
		if err := coverWithCopy(filepath.Join("/proc/sys", name)); err != nil {
			return err
		}
	}
	return nil
}

func coverWithCopy(path string) error {
	value, err := os.ReadFile(path)
	if err != nil {
		return err
	}
	cover := filepath.Join("/run", "sysctl-"+filepath.Base(path))
	if err := os.WriteFile(cover, value, 0o644); err != nil {
		return err
	}
	return mount(cover, path, "", syscall.MS_BIND)
}

// makeReadOnly changes only this namespace's mount. Without MS_BIND it would change the file system for everyone.
func makeReadOnly(target string) error {
	return mount("", target, "", syscall.MS_REMOUNT|syscall.MS_BIND|syscall.MS_RDONLY)
}

func mount(source, target, fileSystem string, flags uintptr) error {
	if err := syscall.Mount(source, target, fileSystem, flags, ""); err != nil {
		return fmt.Errorf("mount %s: %w", target, err)
	}
	return nil
}
