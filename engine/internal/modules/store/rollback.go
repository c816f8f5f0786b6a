package store

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/util/retry"

	"github.com/trimtab/trimtab/engine/internal/modules/artifact"
	"github.com/trimtab/trimtab/engine/internal/modules/history"
	"github.com/trimtab/trimtab/engine/internal/modules/status"
)

func textOf(module string, all []corev1.ConfigMap) *Entry {
	var own []*Entry
	for i := range all {
		if e := NewEntry(&all[i]); e.Module == module {
			own = append(own, e)
		}
	}
	if own == nil {
		return nil
	}
	return NewestFirst(own)[0]
}

// Rollback pins an earlier revision of a module, and returns it. to is a prefix of the
// revision. If it is empty, Rollback chooses the revision before the one that serves.
func (s Store) Rollback(ctx context.Context, module, to string) (revision string, err error) {
	return s.editHistory(ctx, module, func(h *history.History, text *Entry) error {
		serving := h.LastGood()
		target := serving + 1
		begins := func(r history.Saved) bool { return strings.HasPrefix(r.Revision, to) }
		switch {
		case to != "":
			target = slices.IndexFunc(h.Revisions, begins)
			if target < 0 || slices.ContainsFunc(h.Revisions[target+1:], begins) {
				return fmt.Errorf("%q does not begin exactly one kept revision; engine status %s lists them", to, module)
			}
		case text.Status.State == status.Failed && serving >= 0:
			return fmt.Errorf("the text of %s did not load, so revision %s serves already; to go further back, give --to",
				module, artifact.Short(h.Revisions[serving].Revision))
		default:
			// Skip the revisions that were already rolled back.
			for target < len(h.Revisions) && h.Revisions[target].RolledBack {
				target++
			}
			if target == len(h.Revisions) {
				return fmt.Errorf("%s has no earlier revision", module)
			}
		}
		if now, then := h.Revisions[max(serving, 0)], h.Revisions[target]; to == "" && (now.Point != then.Point || now.Shadow != then.Shadow) {
			return fmt.Errorf("the revision before had another point or mode; if that is meant, give --to %s", artifact.Short(then.Revision))
		}
		if _, _, err := s.Restore(ctx, h.Revisions[target]); err != nil {
			return fmt.Errorf("revision %s cannot be read, so nothing was changed: %w", artifact.Short(h.Revisions[target].Revision), err)
		}
		for i := range target + 1 {
			h.Revisions[i].RolledBack = i < target
		}
		h.Pinned = text.Fingerprint
		return nil
	})
}

// UndoRollback lets the ConfigMap's text serve again.
func (s Store) UndoRollback(ctx context.Context, module string) error {
	_, err := s.editHistory(ctx, module, func(h *history.History, text *Entry) error {
		if !h.Pins(text.Fingerprint) {
			return fmt.Errorf("%s is not rolled back", module)
		}
		h.Pinned = ""
		return nil
	})
	return err
}

func (s Store) editHistory(ctx context.Context, module string, edit func(*history.History, *Entry) error) (lastGood string, err error) {
	client := s.configMaps()
	err = retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		all, err := client.List(ctx, metav1.ListOptions{LabelSelector: status.PointLabel})
		if err != nil {
			return err
		}
		text := textOf(module, all.Items)
		if text == nil {
			return fmt.Errorf("no module %s in namespace %s", module, s.Namespace)
		}
		cm, err := client.Get(ctx, HistoryName(module), metav1.GetOptions{})
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("no revision of %s has ever served", module)
		} else if err != nil {
			return err
		}
		h := historyIn(cm)
		switch {
		case h == nil || len(h.Revisions) == 0:
			return fmt.Errorf("ConfigMap %s, the history of %s, is damaged", cm.Name, module)
		case h.Version > formatVersion:
			return errors.New("a newer engine wrote the history; upgrade this command")
		}
		if err := edit(h, text); err != nil {
			return err
		}
		lastGood = h.Revisions[max(h.LastGood(), 0)].Revision
		cm.Data[historyKey] = encode(*h)
		_, err = client.Update(ctx, cm, metav1.UpdateOptions{})
		return err
	})
	return lastGood, err
}
