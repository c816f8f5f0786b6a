//go:build node

package node

import (
	"bufio"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"
)

// envScript makes this test binary a program that runs a shell script inside Run's namespaces.
const envScript = "TRIMTAB_NODE_TEST_SCRIPT"

func TestMain(m *testing.M) {
	if script := os.Getenv(envScript); script != "" {
		os.Exit(Run(nil, func(string) int { return runScript(script) }))
	}
	if err := checkMachine(); err != nil {
		fmt.Fprintln(os.Stderr, "real node:", err)
		os.Exit(1)
	}
	os.Exit(m.Run())
}

func runScript(script string) int {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Stdout, cmd.Stderr = os.Stdout, os.Stderr
	_ = cmd.Run() // the exit code says how it went
	return cmd.ProcessState.ExitCode()
}

// inNamespaces returns a command that runs the script through Run. Its temporary files go to tmp.
func inNamespaces(t *testing.T, script string) (cmd *exec.Cmd, tmp string) {
	tmp = t.TempDir()
	cmd = exec.CommandContext(t.Context(), os.Args[0])
	cmd.Env = append(cmd.Environ(), envScript+"="+script, "TMPDIR="+tmp)
	return cmd, tmp
}

func outputInside(t *testing.T, script string) string {
	t.Helper()
	cmd, _ := inNamespaces(t, script)
	text, err := output(cmd)
	if err != nil {
		t.Fatal(err)
	}
	return strings.TrimSpace(text)
}

func TestTheProgramHasNamespacesOfItsOwn(t *testing.T) {
	for _, kind := range []string{"net", "mnt", "pid", "uts", "ipc"} {
		link := "/proc/self/ns/" + kind
		outside, err := os.Readlink(link)
		if err != nil {
			t.Fatal(err)
		}
		if inside := outputInside(t, "readlink "+link); inside == outside {
			t.Errorf("it shares %s with the machine", inside)
		}
	}
}

func TestTheNetworkHasNoLinkOut(t *testing.T) {
	// The machine's kernel may put idle tunnel devices in every namespace, so only links that are up count.
	var links []string
	for line := range strings.Lines(outputInside(t, "ip -brief link show up")) {
		links = append(links, strings.Fields(line)[0])
	}
	if got := strings.Join(links, " "); got != "lo node0" {
		t.Errorf("the links are %q, want only the loopback and the bridge", got)
	}
	if ports := outputInside(t, "ip link show master node0"); ports != "" {
		t.Errorf("the bridge has ports:\n%s", ports)
	}
}

func TestTheMachinesCgroupsAndSysctlsAreReadOnly(t *testing.T) {
	// find only asks the kernel whether a file could be written. The covers of the kubelet's sysctls are on a tmpfs.
	writable := outputInside(t, `find /sys/fs/cgroup /proc/sys -path /proc/sys/net -prune -o -writable ! -type l -print |
		while read -r path; do [ "$(stat -f -c %T "$path")" = tmpfs ] || echo "$path"; done`)
	if writable != "" {
		t.Errorf("these can be written:\n%s", writable)
	}
}

func TestTheExitCodeIsPassedOnAndNoFileIsLeft(t *testing.T) {
	cmd, tmp := inNamespaces(t, `mktemp; exit 7`)
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != 7 {
		t.Errorf("got %v, want the exit code 7", err)
	}
	if left, _ := filepath.Glob(filepath.Join(tmp, "*")); len(left) > 0 {
		t.Errorf("these are left: %v", left)
	}
}

func TestEveryProcessEndsWithTheProgram(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			reader, writer, err := os.Pipe()
			if err != nil {
				t.Fatal(err)
			}
			defer reader.Close()
			// The daemon leaves its session and its parent, as containerd's shims do. It holds the pipe open while it lives.
			cmd, _ := inNamespaces(t, `setsid --fork sh -c 'echo started; exec sleep 600'; sleep 600`)
			cmd.Stdout, cmd.Stderr = writer, os.Stderr
			if err := errors.Join(cmd.Start(), writer.Close()); err != nil {
				t.Fatal(err)
			}
			if _, err := bufio.NewReader(reader).ReadString('\n'); err != nil {
				t.Fatalf("the daemon did not start: %v", err)
			}

			if err := errors.Join(cmd.Process.Signal(signal), reader.SetDeadline(time.Now().Add(time.Minute))); err != nil {
				t.Fatal(err)
			}
			if _, err := io.ReadAll(reader); err != nil {
				t.Errorf("a process is still running: %v", err)
			}
			if cmd.Wait() == nil {
				t.Error("the program reported success")
			}
		})
	}
}

func TestEachMissingProgramIsNamed(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	err := checkMachine()
	for _, want := range []string{"containerd", "runc", "iptables", "conntrack", "iproute2", "busybox-static", ".ci/node"} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want an error that names %s", err, want)
		}
	}
}

func TestStartRefusesToRunOutsideTheNamespaces(t *testing.T) {
	if _, err := Start(t.Context(), Options{}); err == nil || !strings.Contains(err.Error(), "inside node.Run") {
		t.Errorf("got %v, want a refusal", err)
	}
}
