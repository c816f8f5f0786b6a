package node

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"syscall"
)

// runInNamespaces runs this program again as process 1 of new namespaces, and returns its exit code.
// When process 1 ends, the kernel kills every other process in its PID namespace.
func runInNamespaces(ctx context.Context, env ...string) (int, error) {
	cmd, err := thisProgram(ctx, env...)
	if err != nil {
		return 0, err
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags: syscall.CLONE_NEWNET | syscall.CLONE_NEWNS | syscall.CLONE_NEWPID | syscall.CLONE_NEWUTS | syscall.CLONE_NEWIPC,
		Pdeathsig:  syscall.SIGKILL,
	}

	// Linux sends the death signal when the forking thread ends, so keep that thread until the child has ended.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := cmd.Start(); err != nil {
		return 0, fmt.Errorf("make namespaces, which needs CAP_SYS_ADMIN (in a container, --privileged): %w", err)
	}
	err = cmd.Wait()
	if cmd.ProcessState != nil && cmd.ProcessState.Exited() {
		return cmd.ProcessState.ExitCode(), nil
	}
	return 0, err
}

// runInit sets up the namespaces, runs this program once more, and returns its exit code.
func runInit() (int, error) {
	// The steps below would damage the machine if they ran in its own namespaces.
	if os.Getpid() != 1 {
		return 0, fmt.Errorf("%s is for the harness's own use; unset it", envStage)
	}
	if err := isolateMounts(); err != nil {
		return 0, err
	}
	if err := syscall.Sethostname([]byte(Name)); err != nil {
		return 0, fmt.Errorf("set the host name: %w", err)
	}
	if err := setUpNetwork(); err != nil {
		return 0, err
	}

	cmd, err := thisProgram(context.Background(), envStage+"="+stageInside)
	if err != nil {
		return 0, err
	}
	if err := cmd.Start(); err != nil {
		return 0, err
	}
	return reapUntilExit(cmd.Process.Pid)
}

func thisProgram(ctx context.Context, env ...string) (*exec.Cmd, error) {
	path, err := os.Executable()
	if err != nil {
		return nil, err
	}
	cmd := exec.CommandContext(ctx, path, os.Args[1:]...)
	cmd.Env = append(os.Environ(), env...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	return cmd, nil
}

// reapUntilExit returns the exit code of the process pid. Meanwhile it collects the orphans
// that process 1 inherits, such as containerd's shims.
func reapUntilExit(pid int) (int, error) {
	for {
		var status syscall.WaitStatus
		ended, err := syscall.Wait4(-1, &status, 0, nil)
		if err != nil && !errors.Is(err, syscall.EINTR) {
			return 0, fmt.Errorf("wait for a child: %w", err)
		}
		if ended != pid {
			continue
		}
		if status.Signaled() {
			return 0, fmt.Errorf("the program ended with the signal %q", status.Signal())
		}
		return status.ExitStatus(), nil
	}
}

// setUpNetwork gives the node its address, on a bridge that has no ports.
func setUpNetwork() error {
	for _, args := range [][]string{
		{"link", "set", "lo", "up"},
		{"link", "add", "node0", "up", "type", "bridge"},
		{"address", "add", Address + "/32", "dev", "node0"},
		// A packet for a Service needs some route before kube-proxy's rules see it.
		{"route", "add", "default", "dev", "node0"},
	} {
		if _, err := output(exec.Command("ip", args...)); err != nil {
			return err
		}
	}
	return nil
}
