package controlplane_test

import (
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"

	"github.com/trimtab/trimtab/test/controlplane"
)

// Stand-ins for the installers. Each notes its call, then makes bin/kubectl.
const (
	workingConda = `echo conda >>"$CALLS"; mkdir -p "$5/bin" && cp "$0" "$5/bin/kubectl"`
	failingConda = `echo conda >>"$CALLS"; mkdir -p "$5/bin"; echo no such package; exit 1`
	workingGo    = `[ "$1" = list ] && echo v1.37.2 && exit; echo go >>"$CALLS"; mkdir -p "${6%/*}" && cp "$0" "$6"`
)

func TestBinaryTakesTheFirstSourceThatHasIt(t *testing.T) {
	for _, test := range []struct {
		name, asset, conda, fromSource string
		wantPath, wantCalls            string
	}{
		{"assets come first", "kubectl", workingConda, "", "/assets/", ""},
		{"what the assets lack comes from conda", "etcd", workingConda, "", "/conda-", "conda\n"},
		{"when conda fails it is built, and conda is not asked again", "etcd", failingConda, "", "/go-", "conda\ngo\n"},
		{"a build can be forced", "kubectl", workingConda, "1", "/go-", "go\n"},
	} {
		t.Run(test.name, func(t *testing.T) {
			dir := isolate(t, test.conda)
			writeScript(t, filepath.Join(dir, "assets", test.asset), "")
			t.Setenv("TRIMTAB_FROM_SOURCE", test.fromSource)
			for range 2 {
				path, err := controlplane.Binary(t.Context(), "kubectl", nil)
				if err != nil || !strings.Contains(strings.TrimPrefix(path, dir), test.wantPath) {
					t.Errorf("got %q, %v; want a path with %q", path, err, test.wantPath)
				}
			}
			wantCalls(t, test.wantCalls)
		})
	}
}

func TestBinaryIsFetchedOnceForManyCallers(t *testing.T) {
	isolate(t, workingConda)
	var callers sync.WaitGroup
	for range 8 {
		callers.Go(func() {
			if _, err := controlplane.Binary(t.Context(), "kubectl", nil); err != nil {
				t.Error(err)
			}
		})
	}
	callers.Wait()
	wantCalls(t, "conda\n")
}

func TestAnUnknownBinaryListsTheKnownOnes(t *testing.T) {
	_, err := controlplane.Binary(t.Context(), "kubeadm", nil)
	wantError(t, err, "kube-apiserver")
}

// isolate gives the test an empty cache and installers that fetch nothing.
func isolate(t *testing.T, conda string) string {
	t.Helper()
	dir := t.TempDir()
	writeScript(t, filepath.Join(dir, "path", "micromamba"), conda)
	writeScript(t, filepath.Join(dir, "path", "go"), workingGo)
	t.Setenv("PATH", filepath.Join(dir, "path")+":"+os.Getenv("PATH"))
	t.Setenv("CALLS", filepath.Join(dir, "calls"))
	t.Setenv("KUBEBUILDER_ASSETS", filepath.Join(dir, "assets"))
	t.Setenv("TRIMTAB_CACHE", filepath.Join(dir, "cache"))
	t.Setenv("TRIMTAB_FROM_SOURCE", "")
	return dir
}

func writeScript(t *testing.T, path, script string) {
	t.Helper()
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(path, []byte("#!/bin/sh\n"+script+"\n"), 0o755); err != nil {
		t.Fatal(err)
	}
}

func wantCalls(t *testing.T, want string) {
	t.Helper()
	if got, _ := os.ReadFile(os.Getenv("CALLS")); string(got) != want {
		t.Errorf("the installers run were %q, want %q", got, want)
	}
}
