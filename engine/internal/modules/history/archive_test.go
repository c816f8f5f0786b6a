package history

import (
	"archive/tar"
	"bytes"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

func TestAnArchiveUnpacksToNoMoreThanAModule(t *testing.T) {
	large := &tar.Header{Name: "p.wasm", Size: artifact.MaxSize + 1}
	for name, headers := range map[string][]*tar.Header{
		"one large file":        {large},
		"after a negative size": {{Name: "folder", Typeflag: tar.TypeDir, Size: -1 << 40}, large},
	} {
		if _, err := unarchive(artifact.Compress(tarOf(t, headers...), false)); err == nil || !strings.Contains(err.Error(), "too large") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzArchive changes the tar file itself, which changes to compressed bytes seldom reach.
func FuzzArchive(f *testing.F) {
	f.Add(tarOf(f, &tar.Header{Name: "p.rego", Size: 9}, &tar.Header{Name: strings.Repeat("long", 30), Size: 1}))
	f.Fuzz(func(t *testing.T, plain []byte) {
		files, err := unarchive(artifact.Compress(plain, false))
		if err != nil {
			return
		}
		size := 0
		for _, content := range files {
			size += len(content)
		}
		if size > artifact.MaxSize {
			t.Fatalf("unpacked %d bytes", size)
		}
		if packed, err := archive(files); err == nil {
			if again, err := unarchive(packed); err != nil || again.Digest() != files.Digest() {
				t.Fatalf("%q is read back as %q, %v", files, again, err)
			}
		}
	})
}

func FuzzUnarchive(f *testing.F) {
	want := artifact.Files{"policy.rego": []byte("package a"), strings.Repeat("long", 50) + ".rego": {}}
	packed, err := archive(want)
	if got, _ := unarchive(packed); err != nil || got.Digest() != want.Digest() {
		f.Fatalf("an archive reads back as %v, %v", got, err)
	}
	f.Add(packed)
	f.Add(packed[:len(packed)/2])
	f.Fuzz(func(t *testing.T, packed []byte) {
		files, _ := unarchive(packed)
		if size := len(bytes.Join(slices.Collect(maps.Values(files)), nil)); size > artifact.MaxSize {
			t.Errorf("unpacked %d bytes", size)
		}
	})
}

// tarOf gives each file zeros.
func tarOf(t testing.TB, headers ...*tar.Header) []byte {
	var plain bytes.Buffer
	w := tar.NewWriter(&plain)
	for _, header := range headers {
		if err := w.WriteHeader(header); err != nil {
			t.Fatal(err)
		}
		_, _ = w.Write(make([]byte, max(header.Size, 0)))
	}
	return plain.Bytes()
}
