package worker

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"runtime"
	"strings"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
)

const (
	testKind   = "test"
	testMemory = 64 << 20
)

func init() {
	ServeIfAsked(testKind, func() Handler { return handleTest })
}

func handleTest(request []byte, output func(string)) []byte {
	switch command, argument, _ := strings.Cut(string(request), " "); command {
	case "environment":
		return []byte(strings.Join(os.Environ(), " "))
	case "hold":
		var count, size int
		_, _ = fmt.Sscan(argument, &count, &size)
		var held [][]byte
		for range count {
			held = append(held, bytes.Repeat([]byte{1}, size))
		}
		runtime.KeepAlive(held)
	case "spin":
		output("spinning")
		for {
			runtime.Gosched()
		}
	case "nest":
		child, err := Start(context.Background(), Config{Kind: testKind, Memory: testMemory, Cores: 1})
		if err != nil {
			return []byte(err.Error())
		}
		report := func(string) { output(fmt.Sprint(child.command.Process.Pid)) }
		_, _ = child.Do(context.Background(), Call{Request: []byte("spin"), Timeout: time.Hour, Output: report})
	}
	return []byte("done")
}

func started(t *testing.T, memory int64) *Process {
	t.Helper()
	p, err := Start(t.Context(), Config{Kind: testKind, Memory: memory, Cores: 1})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Stop)
	return p
}

func patiently(request string) Call {
	return Call{Request: []byte(request), Timeout: time.Minute, Output: func(string) {}}
}

func TestAWorkerInheritsNoEnvironment(t *testing.T) {
	t.Setenv("AWS_SECRET_ACCESS_KEY", "secret")
	reply, err := started(t, testMemory).Do(t.Context(), patiently("environment"))
	if err != nil || string(reply) != "GOMAXPROCS=1 GOTRACEBACK=none MALLOC_ARENA_MAX=1" {
		t.Errorf("got %s, %v", reply, err)
	}
}

func TestAWorkerHasItsMemoryAndNoMore(t *testing.T) {
	const mebibyte = 1 << 20
	for _, c := range []struct {
		name        string
		count, size int
		want        error
	}{
		{"half of it", 32, mebibyte, nil},
		{"too much, step by step", 1024, mebibyte, ErrOutOfMemory},
		{"too much, at once", 1, 1024 * mebibyte, ErrOutOfMemory},
	} {
		p := started(t, testMemory)
		// The calls are repeated, because garbage must not count.
		var err error
		for range 4 {
			if _, err = p.Do(t.Context(), patiently(fmt.Sprint("hold ", c.count, " ", c.size))); err != nil {
				break
			}
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v; want %v", c.name, err, c.want)
		}
	}
}

func TestACallThatNeverReturnsIsEnded(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	overdue, busy, abandoned := patiently("spin"), patiently("spin"), patiently("spin")
	overdue.Timeout = 50 * time.Millisecond
	busy.CPU = 50 * time.Millisecond
	abandoned.Timeout = time.Hour
	abandoned.Output = func(string) { cancel() }
	for _, c := range []struct {
		call Call
		want error
	}{{overdue, ErrOverdue}, {busy, ErrOutOfCPU}, {abandoned, context.Canceled}} {
		p := started(t, testMemory)
		if _, err := p.Do(ctx, c.call); !errors.Is(err, c.want) || p.command.ProcessState == nil {
			t.Errorf("got %v, and the state %v; want %v", err, p.command.ProcessState, c.want)
		}
	}
}

func TestABusyWorkerDiesWithItsParent(t *testing.T) {
	// The parent is itself a worker. Its child inherits its limits, so they are wide.
	parent := started(t, 16<<30)
	var child string
	call := patiently("nest")
	call.Output = func(pid string) {
		child = pid
		_ = parent.command.Process.Kill()
	}
	if reply, err := parent.Do(t.Context(), call); !errors.Is(err, ErrDied) {
		t.Fatalf("got %s, %v", reply, err)
	}
	err := wait.PollUntilContextTimeout(t.Context(), 10*time.Millisecond, time.Minute, true, func(ctx context.Context) (bool, error) {
		// ps fails for a process that is gone. One that nobody has waited for is a zombie.
		state, err := exec.CommandContext(ctx, "ps", "-o", "stat=", "-p", child).Output()
		if _, exited := errors.AsType[*exec.ExitError](err); exited {
			return true, nil
		}
		return bytes.Contains(state, []byte("Z")), err
	})
	if err != nil {
		t.Errorf("worker %s still runs: %v", child, err)
	}
}
