package controlplane

import (
	"os/exec"
	"runtime"
)

// startChild starts cmd so that it dies with this process, where the system can
// arrange that. The channel delivers the result of cmd.Wait.
func startChild(cmd *exec.Cmd) (<-chan error, error) {
	cmd.SysProcAttr = childAttributes()
	started := make(chan error)
	exited := make(chan error, 1)
	go func() {
		// Linux sends the death signal when the forking thread ends, and Go may
		// end any thread that is not pinned. So pin this one for the child's life.
		runtime.LockOSThread()
		defer runtime.UnlockOSThread()
		err := cmd.Start()
		started <- err
		if err == nil {
			exited <- cmd.Wait()
		}
	}()
	return exited, <-started
}
