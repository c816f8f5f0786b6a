// Package oci publishes Wasm files to OCI registries, and fetches them by digest.
package oci

import (
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"github.com/opencontainers/go-digest"
	"oras.land/oras-go/v2/registry"
)

const scheme = "oci://"

// Reference is a repository, and maybe a tag or a digest in it. The zero Reference is none.
type Reference struct{ parsed registry.Reference }

// Parse reads oci://HOST/REPO, with or without :TAG or @DIGEST.
func Parse(text string) (Reference, error) {
	rest, hasScheme := strings.CutPrefix(text, scheme)
	if !hasScheme {
		return Reference{}, fmt.Errorf("%.200q does not begin with %s", text, scheme)
	}
	parsed, err := registry.ParseReference(rest)
	if err != nil {
		return Reference{}, fmt.Errorf("%.200q is not %sHOST/REPO with a tag or a digest: %.200s", text, scheme, err.Error())
	}
	return Reference{parsed}, nil
}

// ParsePinned is Parse for a reference whose content can never change.
func ParsePinned(text string) (Reference, error) {
	ref, err := Parse(text)
	if err != nil {
		return ref, err
	}
	if ref.Digest() == "" {
		return Reference{}, fmt.Errorf("%s has no SHA-256 digest, and a tag can change; this prints the line to use: engine resolve %[1]s", ref)
	}
	return ref, nil
}

func (r Reference) String() string { return scheme + r.parsed.String() }

// IsZero reports whether r is no reference.
func (r Reference) IsZero() bool { return r == Reference{} }

// Repository returns the reference without its tag or digest.
func (r Reference) Repository() Reference { return r.at("") }

// Digest returns sha256:HEX, or "" if r has no such digest.
func (r Reference) Digest() string {
	pinned, err := r.parsed.Digest()
	if err != nil || pinned.Algorithm() != digest.SHA256 {
		return ""
	}
	return pinned.String()
}

func (r Reference) at(tagOrDigest string) Reference {
	r.parsed.Reference = tagOrDigest
	return r
}

// IsUnder reports whether the repository is one of the prefixes, or below one. A prefix matches whole names only.
func (r Reference) IsUnder(prefixes []string) bool {
	path := strings.ToLower(r.parsed.Registry) + "/" + r.parsed.Repository + "/"
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(path, cleanPrefix(prefix)+"/") })
}

// CheckPrefix returns an error unless prefix is HOST or HOST/PATH, with or without the scheme.
func CheckPrefix(prefix string) error {
	if _, err := registry.ParseReference(cleanPrefix(prefix) + "/name"); err != nil || strings.ContainsAny(prefix, "*@") {
		return fmt.Errorf("%q is not a registry's host with or without a path, such as registry.example.com/policies", prefix)
	}
	return nil
}

func cleanPrefix(prefix string) string {
	return strings.TrimSuffix(strings.TrimPrefix(strings.ToLower(strings.TrimSpace(prefix)), scheme), "/")
}

// isLoopback goes by the name alone. What another name resolves to may change.
func isLoopback(hostAndPort string) bool {
	host := (&url.URL{Host: hostAndPort}).Hostname()
	address, err := netip.ParseAddr(host)
	return host == "localhost" || (err == nil && address.IsLoopback())
}
