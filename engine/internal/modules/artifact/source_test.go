package artifact

import (
	"bytes"
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"unicode/utf16"
)

const policy = "package storage.provision\n\nanswer := {\"reason\": \"é\"}\n"

// filesOf takes names and contents in turn.
func filesOf(pairs ...string) Files {
	files := Files{}
	for pair := range slices.Chunk(pairs, 2) {
		files[pair[0]] = []byte(pair[1])
	}
	return files
}

func mustRead(t *testing.T, pairs ...string) *Source {
	t.Helper()
	s, err := Read(filesOf(pairs...))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wantError(t *testing.T, err error, place, cause string) {
	t.Helper()
	if err == nil || !strings.HasPrefix(err.Error(), place) || !strings.Contains(err.Error(), cause) {
		t.Errorf("got %.300v; want %q and %q", err, place, cause)
	}
}

func gzipped(content string) string {
	var out bytes.Buffer
	w := gzip.NewWriter(&out)
	_, _ = io.WriteString(w, content)
	_ = w.Close()
	return out.String()
}

func zstded(content string) string { return string(Compress([]byte(content), false)) }

func inUTF16(text string, bigEndian bool) string {
	var out []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		if out = append(out, byte(unit), byte(unit>>8)); bigEndian {
			slices.Reverse(out[len(out)-2:])
		}
	}
	return string(out)
}

func TestHowAFileWasSavedDoesNotChangeTheRevision(t *testing.T) {
	clean := mustRead(t, "p.rego", policy)
	for name, pairs := range map[string][]string{
		"CRLF":                {"p.rego", strings.ReplaceAll(policy, "\n", "\r\n")},
		"CR":                  {"p.rego", strings.ReplaceAll(policy, "\n", "\r")},
		"BOM":                 {"p.rego", "\ufeff" + policy},
		"UTF-16":              {"p.rego", inUTF16("\ufeff"+policy, false)},
		"big-endian UTF-16":   {"p.rego", inUTF16("\ufeff"+policy, true)},
		"gzip":                {"p.rego.GZ", gzipped(policy)},
		"zstd":                {"p.rego.zst", zstded(policy)},
		"files that are idle": {"p.rego", policy, "README.md", "x", "._p.rego", "\x00", "p.rego~", "x", "notes.txt", "x", "big.tar.gz", "x"},
	} {
		if got := mustRead(t, pairs...); got.Revision != clean.Revision {
			t.Errorf("%s: got the files %q", name, got.Files)
		}
	}
}

func TestUTF16WithoutAByteOrderMarkIsRefused(t *testing.T) {
	if _, err := Read(filesOf("p.rego", inUTF16(policy, false))); err == nil || !strings.Contains(err.Error(), "save the file as UTF-8") {
		t.Errorf("got %v", err)
	}
}

func TestTheRevisionCoversNamesAndContents(t *testing.T) {
	// Clusters hold revisions, so this must never change: printf 'a\x001\x00b' | sha256sum
	if got := filesOf("a", "b").Digest(); got != "a3bd839132d2cad9ed7c8f563c62ca44b529bf79e6ed40d4a9a9554402a32c84" {
		t.Errorf("got %s", got)
	}
	seen := map[string]bool{}
	for _, pairs := range [][]string{
		{"a.rego", "xy"}, {"b.rego", "xy"}, {"a.rego", "x", "b.rego", "y"}, {"a.rego", "xy", "b.rego", ""},
		{"a.rego", "xy", "module.yaml", ""}, {"a.rego", "xy", "tests.yaml", ""},
	} {
		revision := mustRead(t, pairs...).Revision
		if seen[revision] {
			t.Errorf("%q repeats a revision", pairs)
		}
		seen[revision] = true
	}
}

func TestWasmIsNeverTreatedAsText(t *testing.T) {
	const binary = "\x00asm\r\n\xff"
	if name, got := mustRead(t, "Plugin.WASM.zst", zstded(binary)).Wasm(); name != "Plugin.WASM" || string(got) != binary {
		t.Errorf("got %s: %q", name, got)
	}
}

func TestBadFilesAreExplained(t *testing.T) {
	mebibyte, long := strings.Repeat("\x00", 1<<20), strings.Repeat(policy, 100)
	for _, c := range []struct {
		name         string
		pairs        []string
		place, cause string
	}{
		{"nothing to run", []string{"module.yaml", ""}, "*.rego or *.wasm", "has neither"},
		{"both kinds", []string{"p.rego", policy, "p.wasm", ""}, "p.wasm:", "either Rego or Wasm"},
		{"two Wasm files", []string{"a.wasm", "", "b.wasm", ""}, "b.wasm:", "a.wasm is there too"},
		{"packed and plain", []string{"p.wasm", "", "p.wasm.gz", gzipped("")}, "p.wasm.gz:", "another form"},
		{".yaml and .yml", []string{"p.rego", policy, "module.yaml", "", "module.yml", ""}, "module.yml:", "module.yaml is there too"},
		{"test.yaml", []string{"p.rego", policy, "test.yaml", ""}, "test.yaml:", "tests go in tests.yaml"},
		{"settings.yaml", []string{"p.rego", policy, "settings.yaml", ""}, "settings.yaml:", "go in module.yaml"},
		{"saved by Notepad", []string{"p.rego.txt", policy}, "p.rego.txt:", "name it p.rego"},
		{"xz", []string{"p.wasm.xz", ""}, "p.wasm.xz:", ".zst or .gz"},
		{"Latin-1", []string{"p.rego", "package a\n# caf\xe9\n"}, "p.rego:", "line 2 is not UTF-8"},
		{"truncated zstd", []string{"p.wasm.zst", zstded(long)[:30]}, "p.wasm.zst:", "truncated"},
		{"truncated gzip", []string{"p.wasm.gz", gzipped(long)[:30]}, "p.wasm.gz:", "truncated"},
		{"misnamed packing", []string{"p.wasm.zst", gzipped(long)}, "p.wasm.zst:", "not a .zst file"},
		{"oversized Wasm", []string{"p.wasm", strings.Repeat(mebibyte, 65)}, "p.wasm:", "64 MiB"},
		{"oversized text", []string{"a.rego", strings.Repeat("#", 3<<20), "b.rego", strings.Repeat("#", 2<<20)}, "b.rego:", "4 MiB together"},
		// Frames that follow each other make one stream: these unpack to 4 GiB and more.
		{"zstd bomb", []string{"p.wasm.zst", strings.Repeat(zstded(mebibyte), 4096)}, "p.wasm.zst:", "64 MiB"},
		{"gzip bomb", []string{"p.rego.gz", strings.Repeat(gzipped(mebibyte), 4096)}, "p.rego.gz:", "too large"},
		{"a claim to a huge window", []string{"p.wasm.zst", "\x28\xb5\x2f\xfd\x00\xa8\x01\x00\x00"}, "p.wasm.zst:", "64 MiB"},
	} {
		t.Run(c.name, func(t *testing.T) {
			_, err := Read(filesOf(c.pairs...))
			wantError(t, err, c.place, c.cause)
		})
	}
}

func folderOf(t *testing.T, pairs ...string) string {
	dir := t.TempDir()
	for name, content := range filesOf(pairs...) {
		if err := os.WriteFile(filepath.Join(dir, name), content, 0o644); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func TestAFolderReadsAsItsConfigMapDoes(t *testing.T) {
	pairs := []string{"Policy.REGO", policy, "module.yml", "priority: 1\r\n", "README.md", "x", "policy_test.go", "package x"}
	got, err := ReadFolder(t.Context(), folderOf(t, pairs...), io.Discard)
	if err != nil || got.Revision != mustRead(t, pairs...).Revision {
		t.Errorf("got %+v, %v", got, err)
	}
}

func TestBadFoldersAreExplained(t *testing.T) {
	for cause, dir := range map[string]string{
		"a module is a folder":       filepath.Join(t.TempDir(), "absent"),
		"both Go and Rego":           folderOf(t, "p.rego", policy, "main.go", ""),
		"/test.yaml: this name":      folderOf(t, "p.rego", policy, "test.yaml", ""),
		"main.go:2:15: undefined: x": folderOf(t, "go.mod", "module m\ngo 1.26\n", "main.go", "package main\nfunc main() { x() }"),
	} {
		_, err := ReadFolder(t.Context(), dir, io.Discard)
		wantError(t, err, "", cause)
	}
}

func TestTheSameGoSourceIsTheSameRevisionAnywhere(t *testing.T) {
	var revisions []string
	for _, stale := range []string{"old.wasm", "older.wasm.zst"} {
		s, err := ReadFolder(t.Context(),
			folderOf(t, "go.mod", "module m\ngo 1.26\n", "main.go", "package main\nfunc main() {}", stale, "x"), io.Discard)
		if err != nil {
			t.Fatal(err)
		}
		revisions = append(revisions, s.Revision)
	}
	if revisions[0] != revisions[1] {
		t.Errorf("got %q", revisions)
	}
}
