package oci

import (
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"
)

// The end-to-end tests use a real registry. This server only has to state a size.
func TestWasmPastTheLimitIsNotFetched(t *testing.T) {
	_, _, manifest := layout(make([]byte, 2<<20))
	server := httptest.NewServer(http.HandlerFunc(func(to http.ResponseWriter, request *http.Request) {
		if !strings.Contains(request.URL.Path, "/manifests/") {
			t.Errorf("it asked for %s", request.URL.Path)
		}
		to.Header().Set("Content-Type", manifest.MediaType)
		_, _ = to.Write(manifest.content)
	}))
	defer server.Close()
	ref, err := ParsePinned(scheme + server.Listener.Addr().String() + "/m@" + manifest.Digest.String())
	if err != nil {
		t.Fatal(err)
	}
	_, err = Client{Timeout: time.Minute}.Fetch(t.Context(), ref, 1<<20)
	if err == nil || !strings.Contains(err.Error(), "its Wasm has 2 MiB, and the limit is 1 MiB") {
		t.Errorf("got %v", err)
	}
}
