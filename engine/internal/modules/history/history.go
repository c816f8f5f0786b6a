// Package history describes the revisions of a module that have served, and packs their files. It knows no cluster.
package history

import (
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// History is a module's last good revisions. They have parts of their own, so
// that a GitOps tool that prunes the module's old parts cannot delete them.
// The methods treat a nil History as an empty one.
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

// Saved is one revision in a history. Its parts hold an Archive.
type Saved struct {
	Revision string      `json:"revision"`
	Point    string      `json:"point"`
	Saved    metav1.Time `json:"saved"`
	Parts    []string    `json:"parts"`
	Shadow   bool        `json:"shadow,omitempty"`
	// RolledBack stops the revision from being chosen as the last good one, until it is saved again.
	RolledBack bool `json:"rolledBack,omitempty"`
}

// IsDeleted reports whether the module was unloaded because its ConfigMap was gone.
func (h *History) IsDeleted() bool { return h != nil && !h.Deleted.IsZero() }

// Has reports whether the history keeps the revision, for any point.
func (h *History) Has(revision string) bool {
	return h != nil && slices.ContainsFunc(h.Revisions, func(s Saved) bool { return s.Revision == revision })
}

// HasOn reports whether the revision has passed the checks of that point.
func (h *History) HasOn(point, revision string) bool {
	return h != nil && slices.ContainsFunc(h.Revisions, func(s Saved) bool { return s.Revision == revision && s.Point == point })
}

// Pins reports whether a rollback keeps the text with this fingerprint from serving.
func (h *History) Pins(fingerprint string) bool {
	return h != nil && h.Pinned != "" && h.Pinned == fingerprint
}

// LastGood is the index of the newest revision that was not rolled back, or -1.
func (h *History) LastGood() int {
	if h == nil {
		return -1
	}
	return slices.IndexFunc(h.Revisions, func(s Saved) bool { return !s.RolledBack })
}
