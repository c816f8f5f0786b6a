package main

import (
	"fmt"
	"path"

	"github.com/google/go-containerregistry/pkg/authn"
	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
)

// publish pushes the image to REGISTRY/trimtab, and the chart to REGISTRY/charts/trimtab.
// It builds both before it pushes either. The image goes first, so that no chart names an image that is missing.
func (r release) publish(registry string, architectures []string) error {
	tag, err := imageTag(registry, r.version)
	if err != nil {
		return err
	}
	chart, err := r.packageChart(path.Join(registry, product))
	if err != nil {
		return err
	}
	index, err := r.imageIndex(architectures)
	if err != nil {
		return err
	}

	if err := remote.WriteIndex(tag, index, remote.WithAuthFromKeychain(authn.DefaultKeychain)); err != nil {
		return fmt.Errorf("push %s: %w", tag, err)
	}
	digest, err := index.Digest()
	if err != nil {
		return err
	}
	fmt.Printf("%s@%s\n", tag, digest)
	return r.pushChart(chart, path.Join(registry, "charts"))
}

func imageTag(registry, version string) (name.Tag, error) {
	// Without strict validation, a name with no host would mean Docker Hub.
	tag, err := name.NewTag(path.Join(registry, product)+":"+version, name.StrictValidation)
	if err != nil {
		return name.Tag{}, fmt.Errorf("REGISTRY is %q; want a host and a path in lower case, such as ghcr.io/example", registry)
	}
	return tag, nil
}

// imageIndex lists one image for each architecture, so that one tag serves every node.
func (r release) imageIndex(architectures []string) (v1.ImageIndex, error) {
	var index v1.ImageIndex = empty.Index
	for _, arch := range architectures {
		image, _, err := r.image(arch)
		if err != nil {
			return nil, err
		}
		platform := &v1.Platform{OS: "linux", Architecture: arch}
		index = mutate.AppendManifests(index, mutate.IndexAddendum{Add: image, Descriptor: v1.Descriptor{Platform: platform}})
	}
	return index, nil
}
