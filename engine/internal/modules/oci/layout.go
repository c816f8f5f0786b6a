package oci

import (
	"encoding/json"
	"fmt"
	"strings"

	"github.com/opencontainers/go-digest"
	"github.com/opencontainers/image-spec/specs-go"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
	"oras.land/oras-go/v2/content"
)

// These are from the CNCF's Wasm OCI Artifact layout.
const (
	configType = "application/vnd.wasm.config.v0+json"
	layerType  = "application/wasm"
)

type wasmConfig struct {
	Created      string          `json:"created"`
	Architecture string          `json:"architecture"`
	OS           string          `json:"os"`
	LayerDigests []digest.Digest `json:"layerDigests"`
}

// blob is one piece of an artifact.
type blob struct {
	ocispec.Descriptor
	content []byte
}

func newBlob(mediaType string, data []byte) blob {
	return blob{content.NewDescriptorFromBytes(mediaType, data), data}
}

// layout returns the artifact for a Wasm file. It depends on nothing else, not even the time.
// Digests in users' repositories are compared with it, so it must not change.
func layout(wasm []byte) (layer, config, manifest blob) {
	layer = newBlob(layerType, wasm)
	layer.Annotations = map[string]string{ocispec.AnnotationTitle: "plugin.wasm"}
	// These types always marshal.
	text, _ := json.Marshal(wasmConfig{
		Created:      "1970-01-01T00:00:00Z",
		Architecture: "wasm",
		OS:           "wasip1",
		LayerDigests: []digest.Digest{layer.Digest},
	})
	config = newBlob(configType, text)
	text, _ = json.Marshal(ocispec.Manifest{
		Versioned: specs.Versioned{SchemaVersion: 2},
		MediaType: ocispec.MediaTypeImageManifest,
		Config:    config.Descriptor,
		Layers:    []ocispec.Descriptor{layer.Descriptor},
	})
	return layer, config, newBlob(ocispec.MediaTypeImageManifest, text)
}

// DigestOf returns the digest that publishing a Wasm file gives.
func DigestOf(wasm []byte) string {
	_, _, manifest := layout(wasm)
	return manifest.Digest.String()
}

// wasmLayer finds the Wasm file in a manifest. Tools from before the layout use media types that end in +wasm.
func wasmLayer(text []byte) (ocispec.Descriptor, error) {
	var manifest ocispec.Manifest
	if err := json.Unmarshal(text, &manifest); err != nil {
		return ocispec.Descriptor{}, fmt.Errorf("its manifest is not JSON: %w", err)
	}
	var found []ocispec.Descriptor
	for _, layer := range manifest.Layers {
		if layer.MediaType == layerType || strings.HasSuffix(layer.MediaType, "+wasm") {
			found = append(found, layer)
		}
	}
	if len(found) != 1 {
		return ocispec.Descriptor{}, fmt.Errorf("it has %d layers of type %s, and a module is one; upload it with engine publish",
			len(found), layerType)
	}
	return found[0], nil
}
