package oci

import (
	"errors"
	"net/http"
	"testing"
)

func TestAPrefixMatchesWholeNames(t *testing.T) {
	prefixes := []string{"oci://Registry.example.com/policies/", "localhost:5000"}
	for text, want := range map[string]bool{
		"registry.example.com/policies":               true,
		"registry.example.com/policies/a/b":           true,
		"localhost:5000/a":                            true,
		"registry.example.com/policies-of-others":     false,
		"registry.example.com/a/policies":             false,
		"registry.example.com.example.org/policies/a": false,
		"localhost:50001/a":                           false,
	} {
		ref, err := Parse(scheme + text)
		if err != nil || ref.IsUnder(prefixes) != want || ref.IsUnder(nil) {
			t.Errorf("%s: want %t; %v", text, want, err)
		}
	}
	if _, err := Parse(scheme + "registry.example.com/policies/../other"); err == nil {
		t.Error("a path may leave its prefix")
	}
	for _, prefix := range []string{"", "https://registry.example.com", "*.example.com", "example.com/a:v1"} {
		if CheckPrefix(prefix) == nil {
			t.Errorf("%q is accepted", prefix)
		}
	}
}

// A refused request is never sent, so this test dials nothing.
func TestPlainHTTPStaysOnLoopback(t *testing.T) {
	for url, transport := range map[string]secureTransport{
		"http://registry.invalid/v2/":           {fromLoopback: true},
		"http://localhost.registry.invalid/v2/": {fromLoopback: true},
		"http://127.0.0.1:1/v2/":                {fromLoopback: false},
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, http.NoBody)
		if err != nil {
			t.Fatal(err)
		}
		if _, err := transport.RoundTrip(request); !errors.Is(err, errPlainHTTP) { //nolint:bodyclose // There is no response.
			t.Errorf("%s: got %v", url, err)
		}
	}
}

// Users' repositories hold such digests, and the commands compare them with what a folder builds.
func TestTheDigestOfAFileNeverChanges(t *testing.T) {
	if got := DigestOf([]byte("\x00asm\x01\x00\x00\x00")); got != "sha256:767c542baf73f397c0b148a9a1d4f604c375be85b3c4026987b55edac4199162" {
		t.Errorf("got %s", got)
	}
}
