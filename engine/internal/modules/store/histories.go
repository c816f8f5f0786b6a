package store

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

const (
	storeHistory = "history"
	historyKey   = "history.json"
	keptGood     = 5
	// The API server takes a ConfigMap of 1 MiB.
	historyPartSize = 1_000_000
)

// ErrEdited means that a write was abandoned, because a rollback came first.
var ErrEdited = errors.New("the ConfigMap or its history changed meanwhile")

// HistoryName names the ConfigMap of a module's history. It is valid for any module,
// whose name may come from a label.
func HistoryName(module string) string {
	var readable []byte
	for _, c := range []byte(strings.ToLower(module)) {
		switch {
		case 'a' <= c && c <= 'z', '0' <= c && c <= '9':
			readable = append(readable, c)
		case !bytes.HasSuffix(readable, []byte("-")):
			readable = append(readable, '-')
		}
	}
	return fmt.Sprintf("trimtab-history-%.36s-%.10s", readable, digestOf([]byte(module)))
}

// historyIn returns nil for a damaged history, which the next save replaces.
func historyIn(cm *corev1.ConfigMap) *history.History {
	var h history.History
	if json.Unmarshal([]byte(cm.Data[historyKey]), &h) != nil || cm.Name != HistoryName(h.Module) {
		return nil
	}
	return &h
}

// Histories is how a replica reads and writes the modules' histories. Several replicas may write one concurrently.
type Histories struct {
	Store Store
	// Cached returns a ConfigMap from the replica's cache, or nil. It lets Histories skip writes that would change nothing.
	Cached func(name string) *Entry
}

// Read reads a history from the API server. The cache may lag behind this replica's
// own save, which would take the replica back to an older revision.
// If the history is missing or damaged, Read returns an empty one. configMap is empty only if it is missing.
func (hs Histories) Read(ctx context.Context, module string) (h *history.History, configMap string, err error) {
	h, cm, err := hs.get(ctx, module)
	if cm == nil {
		return h, "", err
	}
	return h, cm.Name, err
}

// get is Read, but returns the whole ConfigMap, or nil.
func (hs Histories) get(ctx context.Context, module string) (*history.History, *corev1.ConfigMap, error) {
	cm, err := hs.Store.configMaps().Get(ctx, HistoryName(module), metav1.GetOptions{})
	switch {
	case apierrors.IsNotFound(err):
		return &history.History{}, nil, nil
	case err != nil:
		return nil, nil, fmt.Errorf("the history of %s %w: %w", module, ErrUnreachable, err)
	}
	h := historyIn(cm)
	switch {
	case h == nil:
		return &history.History{}, cm, nil
	case h.Version > formatVersion:
		return nil, nil, fmt.Errorf("the history of %s has format version %d, and this engine reads %d; upgrade the engine",
			module, h.Version, formatVersion)
	}
	return h, cm, nil
}

// isSaved reports whether the history and its parts are already as Save would leave them.
func (hs Histories) isSaved(h *history.History, from *Entry, point string, archive *history.Archive) bool {
	if h == nil || h.Source != from.Name || len(h.Revisions) == 0 {
		return false
	}
	newest := h.Revisions[0]
	isNewest := newest.Point == point && newest.Revision == archive.Revision
	return isNewest && !newest.RolledBack && hs.hasParts(newest)
}

func (hs Histories) hasParts(saved history.Saved) bool {
	return !slices.ContainsFunc(saved.Parts, func(digest string) bool { return hs.Cached(PartName(digest)) == nil })
}

// RestoreParts stores a saved revision's parts again, if somebody has deleted one.
func (hs Histories) RestoreParts(ctx context.Context, saved history.Saved, archive *history.Archive) error {
	if hs.hasParts(saved) {
		return nil
	}
	digests, parts := split(hs.Store.Namespace, archive.Packed, historyPartSize)
	if !slices.Equal(digests, saved.Parts) {
		return nil // Another version of the engine packed it.
	}
	return storeParts(ctx, hs.Store.configMaps(), parts)
}

// Save makes a revision the newest in a module's history. It returns ErrEdited if the text in from has been rolled back.
func (hs Histories) Save(ctx context.Context, module string, from *Entry, point string, archive *history.Archive, now time.Time) error {
	if cached := hs.Cached(HistoryName(module)); cached != nil && hs.isSaved(cached.History, from, point, archive) {
		return nil
	}
	client := hs.Store.configMaps()
	digests, parts := split(hs.Store.Namespace, archive.Packed, historyPartSize)
	if err := storeParts(ctx, client, parts); err != nil {
		return err
	}
	newest := history.Saved{Revision: archive.Revision, Point: point, Saved: metav1.NewTime(now), Parts: digests, Shadow: archive.Shadow}
	raced := func(err error) bool { return apierrors.IsConflict(err) || apierrors.IsAlreadyExists(err) }
	return retry.OnError(retry.DefaultRetry, raced, func() error {
		h, cm, err := hs.get(ctx, module)
		if err != nil || hs.isSaved(h, from, point, archive) {
			return err
		} else if h.Pins(from.Fingerprint) {
			return ErrEdited
		}
		older := slices.DeleteFunc(h.Revisions, func(s history.Saved) bool { return s.Revision == newest.Revision })
		next := &corev1.ConfigMap{
			ObjectMeta: metav1.ObjectMeta{Name: HistoryName(module), Labels: map[string]string{storeLabel: storeHistory}},
			Data: map[string]string{historyKey: encode(history.History{
				Version: formatVersion, Module: module, Source: from.Name,
				Revisions: append([]history.Saved{newest}, older[:min(len(older), keptGood-1)]...),
			})},
		}
		if cm == nil {
			_, err = client.Create(ctx, next, metav1.CreateOptions{})
			return err
		}
		next.ResourceVersion = cm.ResourceVersion
		_, err = client.Update(ctx, next, metav1.UpdateOptions{})
		return err
	})
}

// EndRollback removes a history's pin, unless the module still has the text that was rolled back.
func (hs Histories) EndRollback(ctx context.Context, module string) error {
	h, cm, err := hs.get(ctx, module)
	if err != nil || h.Pinned == "" {
		return err
	}
	// This replica's cache may show the pin before it shows the pinned text, so read the text from the API server.
	live, err := hs.Store.configMaps().List(ctx, metav1.ListOptions{LabelSelector: status.PointLabel})
	if err != nil {
		return err
	}
	if text := textOf(module, live.Items); text == nil || h.Pins(text.Fingerprint) {
		return nil
	}
	h.Pinned = ""
	cm.Data[historyKey] = encode(*h)
	_, err = hs.Store.configMaps().Update(ctx, cm, metav1.UpdateOptions{})
	return err
}

// SetDeleted records when a module was deleted. A zero time means that the module exists again.
// The write fails if the history has changed since it was cached.
func (hs Histories) SetDeleted(ctx context.Context, cached *Entry, at time.Time) error {
	h, cm, err := hs.get(ctx, cached.History.Module)
	if err != nil || cm == nil {
		return err
	}
	h.Deleted = at.UTC()
	cm.ResourceVersion = cached.ResourceVersion
	cm.Data = map[string]string{historyKey: encode(*h)}
	_, err = hs.Store.configMaps().Update(ctx, cm, metav1.UpdateOptions{})
	return err
}

// Restore returns a saved revision both as it is stored and unpacked.
func (s Store) Restore(ctx context.Context, saved history.Saved) (*history.Archive, *artifact.Source, error) {
	packed, err := join(ctx, s.configMaps(), saved.Parts, history.MaxArchive)
	if err != nil {
		return nil, nil, err
	}
	archive := &history.Archive{Revision: saved.Revision, Shadow: saved.Shadow, Packed: packed}
	src, err := archive.Open()
	return archive, src, err
}
