package store

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/rand"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

const (
	storePart = "part"
	partKey   = "part"
	// ownerKey is in a part that belongs to one file of one module, and is included in its digest.
	ownerKey = "owner"
	// partLabel finds a packed part that a tool has renamed, as Kustomize's namePrefix does. Its value is from the digest.
	partLabel  = "trimtab.dev/part"
	partPrefix = "trimtab-part-"
	// ownedPartsVersion is the format of a manifest whose parts have an owner.
	ownedPartsVersion = 2
	// manifestSuffix ends the name of a manifest, which replaces a file that is stored in parts.
	manifestSuffix = ".parts"
	// touchAnnotation changes when a part is needed again, which restarts its grace period.
	touchAnnotation = "trimtab.dev/touched"
	// maxParts is enough for the largest module in the smallest parts.
	maxParts = 512
)

// ErrUnreachable marks a failure of the API server rather than of the module.
var ErrUnreachable = errors.New("cannot be read from the API server")

// manifest lists the SHA-256 digests of a file's parts, in order.
type manifest struct {
	Version int      `json:"version"`
	Parts   []string `json:"parts"`
}

func digestOf(content []byte) string {
	sum := sha256.Sum256(content)
	return hex.EncodeToString(sum[:])
}

// PartName names the ConfigMap of the part with this digest.
func PartName(digest string) string { return partPrefix + partID(digest) }

func partID(digest string) string { return digest[:min(len(digest), 40)] }

// partDigest is the SHA-256 of a part's owner, if it has one, and its content.
func partDigest(part *corev1.ConfigMap) string {
	content := part.BinaryData[partKey]
	if owner := part.Data[ownerKey]; owner != "" {
		content = slices.Concat([]byte(owner), []byte{0}, content)
	}
	return digestOf(content)
}

// split cuts content into ConfigMaps of at most size bytes. Equal contents share their parts.
func split(namespace string, content []byte, size int) (digests []string, parts []*corev1.ConfigMap) {
	return splitOwned(namespace, "", content, size)
}

// splitOwned is split, but parts of different owners have different names.
func splitOwned(namespace, owner string, content []byte, size int) (digests []string, parts []*corev1.ConfigMap) {
	for chunk := range slices.Chunk(content, size) {
		part := &corev1.ConfigMap{
			TypeMeta:   metav1.TypeMeta{APIVersion: "v1", Kind: "ConfigMap"},
			ObjectMeta: metav1.ObjectMeta{Namespace: namespace, Labels: map[string]string{storeLabel: storePart}},
			Immutable:  new(true),
			BinaryData: map[string][]byte{partKey: chunk},
		}
		if owner != "" {
			part.Data = map[string]string{ownerKey: owner}
		}
		digest := partDigest(part)
		part.Name = PartName(digest)
		if owner != "" {
			part.Labels[partLabel] = partID(digest)
		}
		if !slices.Contains(digests, digest) {
			parts = append(parts, part)
		}
		digests = append(digests, digest)
	}
	return digests, parts
}

// storeParts creates the parts. It touches a part that already exists, so that the
// collector cannot delete it before the ConfigMap that needs it is written.
func storeParts(ctx context.Context, client typedcorev1.ConfigMapInterface, parts []*corev1.ConfigMap) error {
	for _, part := range parts {
		_, err := client.Create(ctx, part, metav1.CreateOptions{})
		if apierrors.IsAlreadyExists(err) {
			err = kube.Patch(ctx, client, part.Name, kube.MetaPatch{Annotations: map[string]*string{touchAnnotation: new(rand.String(8))}})
		}
		if err != nil {
			return fmt.Errorf("store %s: %w", part.Name, err)
		}
	}
	return nil
}

// getPart reads a part by its name, or else by its label.
func getPart(ctx context.Context, client typedcorev1.ConfigMapInterface, digest string) (*corev1.ConfigMap, error) {
	part, notFound := client.Get(ctx, PartName(digest), metav1.GetOptions{})
	if !apierrors.IsNotFound(notFound) {
		return part, notFound
	}
	renamed, err := client.List(ctx, metav1.ListOptions{LabelSelector: partLabel + "=" + partID(digest)})
	if err != nil || len(renamed.Items) == 0 {
		return nil, cmp.Or(err, notFound)
	}
	return &renamed.Items[0], nil
}

// join fetches and checks parts, and returns at most room bytes.
func join(ctx context.Context, client typedcorev1.ConfigMapInterface, digests []string, room int) (content []byte, err error) {
	if len(digests) > maxParts {
		return nil, fmt.Errorf("too large: it has %d parts, and the limit is %d", len(digests), maxParts)
	}
	wellFormed := regexp.MustCompile(`^[0-9a-f]{64}$`)
	for i, digest := range digests {
		if !wellFormed.MatchString(digest) {
			return nil, fmt.Errorf("part %d is not named by a SHA-256 digest; pack the module again", i+1)
		}
		where := fmt.Sprintf("part %d of %d, ConfigMap %s,", i+1, len(digests), PartName(digest))
		part, err := getPart(ctx, client, digest)
		switch {
		case apierrors.IsNotFound(err):
			return nil, fmt.Errorf("%s is missing; apply all that engine pack printed", where)
		case err != nil:
			return nil, fmt.Errorf("%s %w: %w", where, ErrUnreachable, err)
		case partDigest(part) != digest:
			return nil, fmt.Errorf("%s is damaged; delete it, and apply it again", where)
		}
		content = append(content, part.BinaryData[partKey]...)
		if len(content) > room {
			return nil, fmt.Errorf("too large: a module may be %d MiB", artifact.MaxSize>>20)
		}
	}
	return content, nil
}

// readSource reads a ConfigMap's files, with each manifest replaced by the file
// that it stands for. Errors begin with a file's name.
func readSource(ctx context.Context, client typedcorev1.ConfigMapInterface, files artifact.Files) (*artifact.Source, error) {
	whole := maps.Clone(files)
	room := artifact.MaxSize
	for _, name := range files.Names() {
		stem, isManifest := strings.CutSuffix(name, manifestSuffix)
		if !isManifest {
			continue
		}
		var m manifest
		err := json.Unmarshal(files[name], &m)
		switch {
		case err != nil:
			return nil, fmt.Errorf("%s: not a list of parts; pack the module again: %w", name, err)
		case m.Version != formatVersion && m.Version != ownedPartsVersion:
			return nil, fmt.Errorf("%s: its format is version %d, and this engine reads up to %d; upgrade the engine",
				name, m.Version, ownedPartsVersion)
		case files[stem] != nil:
			return nil, fmt.Errorf("%s: %s is there too; keep one", name, stem)
		}
		content, err := join(ctx, client, m.Parts, room)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", stem, err)
		}
		whole[stem] = content
		room -= len(content)
	}
	return artifact.Read(whole)
}
