package controlplane_test

import (
	"context"
	"errors"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/test/controlplane"
)

func TestStopLetsAProcessFinish(t *testing.T) {
	p := shell(t, filepath.Join(t.TempDir(), "log"), `trap 'echo leaving; exit 0' TERM; echo up; while :; do :; done`)
	awaitLog(t, p, "up")
	if err := p.Stop(); err != nil {
		t.Error(err)
	}
	if got, want := p.Log(), "up\nleaving\n"; got != want {
		t.Errorf("the log is %q, want %q", got, want)
	}
}

func TestKillGivesNoWarning(t *testing.T) {
	p := shell(t, filepath.Join(t.TempDir(), "log"), `trap '' TERM; echo up; while :; do :; done`)
	awaitLog(t, p, "up")
	p.Kill()
	wantError(t, p.Wait(), "killed")
}

func TestASecondRunSeesOnlyItsOwnLog(t *testing.T) {
	logFile := filepath.Join(t.TempDir(), "log")
	<-shell(t, logFile, "echo first").Done()
	p := shell(t, logFile, `echo "$GREETING" >&2; exit 3`, "GREETING=second")
	if exit, ok := errors.AsType[*exec.ExitError](p.Wait()); !ok || exit.ExitCode() != 3 {
		t.Errorf("got %v, want exit status 3", p.Wait())
	}
	if got, want := p.Log(), "second\n"; got != want {
		t.Errorf("the log is %q, want %q", got, want)
	}
}

func shell(t *testing.T, logFile, script string, env ...string) *controlplane.Process {
	t.Helper()
	p, err := controlplane.StartProcess("shell", "/bin/sh", logFile, env, "-c", script)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Kill)
	return p
}

func awaitLog(t *testing.T, p *controlplane.Process, text string) {
	t.Helper()
	eventually(t, "the log says "+text, func(context.Context) (bool, error) {
		return strings.Contains(p.Log(), text), nil
	})
}
