package store

import (
	"slices"
	"strings"
	"testing"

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
