package registry

import (
	"context"
	"encoding/json"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	typedcorev1 "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
)

const (
	storeHistory = "history"
	historyKey   = "history.json"
	keptGood     = 5
	// The API server takes a ConfigMap of 1 MiB.
	historyPartSize = 1_000_000
	// MaxArchive leaves room for the archive's headers.
	MaxArchive = artifact.MaxSize + 4<<20
)

// History is a module's last good revisions. They have parts of their own, so
// that a GitOps tool that prunes the module's old parts cannot delete them.
type History struct {
	Version int    `json:"version"`
	Module  string `json:"module"`
	// Source is the ConfigMap that the newest revision came from.
	Source string `json:"source"`
	// Pinned is the fingerprint of a text that was rolled back.
	Pinned string `json:"pinned,omitempty"`
	// Deleted is when the module was unloaded because its ConfigMap was gone. It is zero while there is one.
	Deleted time.Time `json:"deleted,omitzero"`
	// Revisions has the newest first.
	Revisions []Saved `json:"revisions"`
}

// Saved is a tar archive of a revision's files, compressed with zstd.
type Saved struct {
	Revision string      `json:"revision"`
	Point    string      `json:"point"`
	Saved    metav1.Time `json:"saved"`
	Parts    []string    `json:"parts"`
	Shadow   bool        `json:"shadow,omitempty"`
	// RolledBack stops the revision from being chosen as the last good one, until it is saved again.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// HistoryName is valid for any module, whose name may come from a label.
func HistoryName(module string) string {
	readable := regexp.MustCompile(`[^a-z0-9]+`).ReplaceAllString(strings.ToLower(module), "-")
	return fmt.Sprintf("trimtab-history-%.36s-%.10s", readable, digestOf([]byte(module)))
}

// historyIn returns nil for a damaged history, which the next save replaces.
func historyIn(cm *corev1.ConfigMap) *History {
	var h History
	if json.Unmarshal([]byte(cm.Data[historyKey]), &h) != nil || cm.Name != HistoryName(h.Module) {
		return nil
	}
	return &h
}

func (h *History) IsDeleted() bool { return h != nil && !h.Deleted.IsZero() }

func (h *History) Has(revision string) bool {
	return h != nil && slices.ContainsFunc(h.Revisions, func(s Saved) bool { return s.Revision == revision })
}

// HasOn reports whether the revision has passed the checks of that point.
func (h *History) HasOn(point, revision string) bool {
	return h != nil && slices.ContainsFunc(h.Revisions, func(s Saved) bool { return s.Revision == revision && s.Point == point })
}

// liveHistory reads a history from the API server. The cache may lag behind this replica's
// own save, which would take the replica back to an older revision.
// If the history is missing or damaged, it returns an empty one. The ConfigMap is nil only if it is missing.
func (r *Registry) liveHistory(ctx context.Context, module string) (*History, *corev1.ConfigMap, error) {
	cm, err := r.configMaps.Get(ctx, HistoryName(module), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &History{}, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("the history of %s %w: %w", module, ErrUnreachable, err)
	}
	h := historyIn(cm)
	switch {
	case h == nil:
		return &History{}, cm, nil
	case h.Version > formatVersion:
		return nil, nil, fmt.Errorf("the history of %s has format version %d, and this engine reads %d; upgrade the engine",
			module, h.Version, formatVersion)
	}
	return h, cm, nil
}

// isSaved reports whether the history and its parts are already as save would leave them.
func (r *Registry) isSaved(h *History, from string, rev *revision) bool {
	if h == nil || h.Source != from || len(h.Revisions) == 0 {
		return false
	}
	newest := h.Revisions[0]
	return !newest.RolledBack && rev.is(newest.Point, newest.Revision) && r.hasParts(newest)
}

func (r *Registry) hasParts(saved Saved) bool {
	return !slices.ContainsFunc(saved.Parts, func(digest string) bool { return r.cached(PartName(digest)) == nil })
}

// restoreParts stores a serving revision's parts again, if somebody has deleted one.
func (r *Registry) restoreParts(ctx context.Context, saved Saved, rev *revision) error {
	if r.hasParts(saved) {
		return nil
	}
	digests, parts := split(r.host.Namespace, rev.source.Packed, historyPartSize)
	if !slices.Equal(digests, saved.Parts) {
		return nil // Another version of the engine packed it.
	}
	return storeParts(ctx, r.configMaps, parts)
}

// save makes rev the newest in a module's history. Several replicas may call it concurrently.
func (r *Registry) save(ctx context.Context, module string, from *Entry, rev *revision) error {
	if r.isSaved(r.cachedHistory(module), from.Name, rev) {
		return nil
	}
	digests, parts := split(r.host.Namespace, rev.source.Packed, historyPartSize)
	if err := storeParts(ctx, r.configMaps, parts); err != nil {
		return err
	}
	newest := Saved{
		Revision: rev.source.Revision,
		Point:    rev.point,
		Saved:    metav1.NewTime(r.host.Clock.Now()),
		Parts:    digests,
		Shadow:   rev.source.Shadow,
	}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		h, cm, err := r.liveHistory(ctx, module)
		if err != nil || r.isSaved(h, from.Name, rev) {
			return err
		} else if h.Pins(from) {
			return ErrEdited
		}
		older := slices.DeleteFunc(h.Revisions, func(s Saved) bool { return s.Revision == newest.Revision })
		next := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: HistoryName(module), Labels: map[string]string{storeLabel: storeHistory}},
			Data: map[string]string{historyKey: encode(History{
				Version: formatVersion, Module: module, Source: from.Name,
				Revisions: append([]Saved{newest}, older[:min(len(older), keptGood-1)]...),
			})},
		}
		if cm == nil {
			_, err = r.configMaps.Create(ctx, next, metav1.CreateOptions{})
			return err
		}
		next.ResourceVersion = cm.ResourceVersion
		_, err = r.configMaps.Update(ctx, next, metav1.UpdateOptions{})
		return err
	})
}

// restore returns a saved revision both as it is stored and unpacked.
func restore(ctx context.Context, client typedcorev1.ConfigMapInterface, saved Saved) (*Archive, *artifact.Source, error) {
	packed, err := join(ctx, client, saved.Parts, MaxArchive)
	if err != nil {
		return nil, nil, err
	}
	stored := &Archive{saved.Revision, saved.Shadow, packed}
	src, err := stored.Open()
	return stored, src, err
}
