package main

import (
	"bytes"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/partial"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// user is numeric, because runAsNonRoot cannot check a name.
const user = "65532:65532"

// image returns the image for an architecture, and its only layer, compressed.
func (r release) image(arch string) (image v1.Image, packed []byte, err error) {
	engine, err := r.executable("linux", arch)
	if err != nil {
		return nil, nil, err
	}
	packed, err = compressedArchive(engine)
	if err != nil {
		return nil, nil, err
	}
	layer, err := tarball.LayerFromOpener(func() (io.ReadCloser, error) {
		return io.NopCloser(bytes.NewReader(packed)), nil
	}, tarball.WithMediaType(types.OCILayer))
	if err != nil {
		return nil, nil, err
	}
	image, err = r.fromScratch(layer, arch)
	return image, packed, err
}

func (r release) writeImage(arch string) error {
	image, packed, err := r.image(arch)
	if err != nil {
		return err
	}
	files, err := r.layout(image, packed, arch)
	if err != nil {
		return err
	}
	content, err := archive(files...)
	if err != nil {
		return err
	}
	return r.write(file{name: fmt.Sprintf("%s-%s-linux-%s.oci.tar", product, r.version, arch), content: content})
}

func (r release) fromScratch(layer v1.Layer, arch string) (v1.Image, error) {
	epoch := v1.Time{Time: time.Unix(0, 0).UTC()}
	base := mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
	base, err := mutate.ConfigFile(base, &v1.ConfigFile{
		OS: "linux", Architecture: arch, Created: epoch, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{Entrypoint: []string{"/engine"}, User: user, Labels: r.labels()},
	})
	if err != nil {
		return nil, err
	}
	return mutate.Append(base, mutate.Addendum{Layer: layer, History: v1.History{Created: epoch, CreatedBy: "make image"}})
}

func (r release) labels() map[string]string {
	const prefix = "org.opencontainers.image."
	labels := map[string]string{
		prefix + "title":       product,
		prefix + "description": "Makes the decisions of Kubernetes' controllers swappable, with Wasm or Rego modules",
		prefix + "source":      "https://" + modulePath,
		prefix + "version":     r.version,
	}
	git := r.command("git", "rev-parse", "HEAD")
	git.Stderr = nil // a source archive has no commit
	if commit, err := git.Output(); err == nil {
		labels[prefix+"revision"] = strings.TrimSpace(string(commit))
	}
	return labels
}

// layout returns an OCI image layout, with the manifest.json that crane and older Dockers read instead.
func (r release) layout(image v1.Image, layer []byte, arch string) ([]file, error) {
	descriptor, err := partial.Descriptor(image)
	if err != nil {
		return nil, err
	}
	name := product + ":" + r.version
	descriptor.ArtifactType, descriptor.Platform = "", &v1.Platform{OS: "linux", Architecture: arch}
	descriptor.Annotations = map[string]string{
		"org.opencontainers.image.ref.name": r.version,
		// containerd stores the name as it is given, and the kubelet asks for it in full.
		"io.containerd.image.name": "docker.io/library/" + name,
	}
	manifest, manifestErr := image.RawManifest()
	config, configErr := image.RawConfigFile()
	index, indexErr := json.Marshal(v1.IndexManifest{
		SchemaVersion: 2,
		MediaType:     types.OCIImageIndex,
		Manifests:     []v1.Descriptor{*descriptor},
	})
	configBlob, layerBlob := blob(config), blob(layer)
	forDocker, dockerErr := json.Marshal(tarball.Manifest{
		{Config: configBlob.name, RepoTags: []string{name}, Layers: []string{layerBlob.name}},
	})
	return []file{
		{name: "oci-layout", content: []byte(`{"imageLayoutVersion":"1.0.0"}`)},
		{name: "index.json", content: index},
		{name: "manifest.json", content: forDocker},
		blob(manifest), configBlob, layerBlob,
	}, errors.Join(manifestErr, configErr, indexErr, dockerErr)
}

func blob(content []byte) file {
	return file{name: fmt.Sprintf("blobs/sha256/%x", sha256.Sum256(content)), content: content}
}
