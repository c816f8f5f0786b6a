package controlplane_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/test/controlplane"
)

func TestAChildDiesWithItsParent(t *testing.T) {
	// The parent is this same test, run again in a process that can be killed.
	const envDir = "PARENT_WORKS_IN"
	if dir := os.Getenv(envDir); dir != "" {
		child := shell(t, filepath.Join(dir, "child.log"), "exec tail -f /dev/null")
		fmt.Println(child.Pid(), "started")
		<-child.Done()
		return
	}

	dir := t.TempDir()
	parent, err := controlplane.StartProcess("parent", os.Args[0], filepath.Join(dir, "parent.log"),
		[]string{envDir + "=" + dir}, "-test.run=^"+t.Name()+"$")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(parent.Kill)
	awaitLog(t, parent, "started")
	parent.Kill()
	eventually(t, "the child is gone", func(context.Context) (bool, error) {
		stat, err := os.ReadFile("/proc/" + strings.Fields(parent.Log())[0] + "/stat")
		// In a container nothing may be there to reap it.
		return os.IsNotExist(err) || strings.Contains(string(stat), ") Z "), nil
	})
}

func TestAChildOutlivesTheThreadThatAskedForIt(t *testing.T) {
	var (
		child  *controlplane.Process
		err    error
		thread = make(chan string)
	)
	logFile := filepath.Join(t.TempDir(), "log")
	var ask func()
	ask = func() {
		runtime.LockOSThread() // never unlocked, so Go ends the thread with the goroutine
		self, _ := os.Readlink("/proc/thread-self")
		if filepath.Base(self) == fmt.Sprint(os.Getpid()) {
			// Go never ends the main thread; held here, it cannot be picked again.
			go ask()
			<-t.Context().Done()
			runtime.UnlockOSThread()
			return
		}
		child, err = controlplane.StartProcess("tail", "tail", logFile, nil, "-f", "/dev/null")
		thread <- "/proc/" + self
	}
	go ask()
	path := <-thread
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(child.Kill)
	eventually(t, "the thread has ended", func(context.Context) (bool, error) {
		_, err := os.Stat(path)
		return err != nil, nil
	})
	wantError(t, child.Stop(), "terminated") // not "killed"
}
