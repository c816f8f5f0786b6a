package registry

import (
	"archive/tar"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

func TestPartsAreFetchedOnlyUpToTheLimits(t *testing.T) {
	digests, parts := split("", make([]byte, 1<<20), 1<<20)
	for _, c := range []struct {
		parts, gets int
		want        string
	}{
		{maxParts + 1, 0, "it has 513 parts, and the limit is 512"},
		{maxParts, artifact.MaxSize>>20 + 1, "a module may be 64 MiB"},
	} {
		client, list := &configMapServer{all: parts}, manifest{Version: formatVersion, Parts: slices.Repeat(digests, c.parts)}
		_, err := readSource(t.Context(), client, artifact.Files{"p.wasm" + manifestSuffix: []byte(encode(list))})
		if err == nil || !strings.Contains(err.Error(), c.want) || client.gets != c.gets {
			t.Errorf("got %v after %d requests; want %q after %d", err, client.gets, c.want, c.gets)
		}
	}
}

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

func TestALongMessageIsCutBetweenCharacters(t *testing.T) {
	if got := Shorten("x" + strings.Repeat("é", 1<<20)); len(got) > maxMessage || !utf8.ValidString(got) || !strings.Contains(got, "é...é") {
		t.Errorf("got %.600q", got)
	}
}
