package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestAHiddenAnnotationIsFoundOrRefused(t *testing.T) {
	const refused = "x.go:2:1: want //trimtab:hidden on a declaration"
	for declaration, want := range map[string]string{
		`const a = "x/a"`:           `"x/a"`,
		`const a, b = "x/a", "x/b"`: refused,
		`const a = prefix + "a"`:    refused,
		`var a = "x/a"`:             refused,
	} {
		path := filepath.Join(t.TempDir(), "x.go")
		if err := os.WriteFile(path, []byte("package x\n//trimtab:hidden\n"+declaration), 0o644); err != nil {
			t.Fatal(err)
		}
		literals, err := hiddenIn(path)
		got := strings.Join(literals, " ")
		if err != nil {
			got = err.Error()
		}
		if !strings.Contains(got, want) {
			t.Errorf("%s: got %q, want %q", declaration, got, want)
		}
	}
}
