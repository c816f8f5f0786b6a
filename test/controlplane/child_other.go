//go:build !linux

package controlplane

import "syscall"

// There is no death signal here. A child still gets the terminal's Ctrl-C,
// being in our process group.
func childAttributes() *syscall.SysProcAttr {
	return nil
}
