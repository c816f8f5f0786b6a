package eviction

import (
	"encoding/json"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/sets"
)

// taintedAnnotation records on a node when each NoExecute taint was first seen.
//
//trimtab:hidden
const taintedAnnotation = "trimtab.dev/tainted"

const (
	recordVersion = 1
	// unhealthy is the one cause behind not-ready and unreachable, so that a node
	// that flips between them does not keep its pods for ever.
	unhealthy = "not-ready or unreachable"
)

func isHealthTaint(taint corev1.Taint) bool {
	return taint.Effect == corev1.TaintEffectNoExecute && (taint.Key == corev1.TaintNodeNotReady || taint.Key == corev1.TaintNodeUnreachable)
}

// causeOf returns a taint's cause. That is its key, except that not-ready and unreachable have the one cause unhealthy.
func causeOf(key string) string {
	if key == corev1.TaintNodeNotReady || key == corev1.TaintNodeUnreachable {
		return unhealthy
	}
	return key
}

func noExecute(taints []corev1.Taint) (found []corev1.Taint) {
	for _, taint := range taints {
		if taint.Effect == corev1.TaintEffectNoExecute {
			found = append(found, taint)
		}
	}
	return found
}

// nodeRecord is a node's annotation, which carries deadlines across restarts.
type nodeRecord struct {
	Version int           `json:"version"`
	Taints  []taintRecord `json:"taints"`
	// Unready is true if the node has been seen not ready while it had its health taint.
	Unready bool `json:"unready,omitempty"`
	// TokenTime is when the node last got a token for early evictions.
	TokenTime time.Time `json:"turn,omitzero"`
}

// taintRecord records since when a node has been tainted for one cause. Key, Value and Added
// identify the taint, so that one that was removed and added again unseen counts as new.
type taintRecord struct {
	Key   string    `json:"key"`
	Value string    `json:"value,omitempty"`
	Added time.Time `json:"added,omitzero"`
	Since time.Time `json:"since"`
}

func taintRecordOf(taint corev1.Taint) taintRecord {
	s := taintRecord{Key: taint.Key, Value: taint.Value}
	if taint.TimeAdded != nil {
		s.Added = taint.TimeAdded.UTC().Truncate(time.Second)
	}
	return s
}

func (s taintRecord) isOf(taint corev1.Taint) bool {
	other := taintRecordOf(taint)
	return s.Key == other.Key && s.Value == other.Value && s.Added.Equal(other.Added)
}

// recordOf returns a node's record. It is empty if the annotation is damaged. Deadlines then start again, so no pod leaves early.
func recordOf(node *corev1.Node) (record nodeRecord) {
	text, ok := node.Annotations[taintedAnnotation]
	if !ok || json.Unmarshal([]byte(text), &record) != nil || record.Version != recordVersion {
		return nodeRecord{}
	}
	return record
}

// text returns the annotation's value. It is empty if the annotation should be removed.
func (t nodeRecord) text() string {
	if len(t.Taints) == 0 {
		return ""
	}
	t.Version = recordVersion
	text, _ := json.Marshal(t) // times from JSON or the clock always marshal
	return string(text)
}

// since returns when the taint's cause began. It is zero unless the recorded taint of that cause is
// still in all. For a health taint, the recorded one may be either not-ready or unreachable.
func (t nodeRecord) since(taint corev1.Taint, all []corev1.Taint) time.Time {
	for _, s := range t.Taints {
		if causeOf(s.Key) == causeOf(taint.Key) && slices.ContainsFunc(all, s.isOf) {
			return s.Since
		}
	}
	return time.Time{}
}

// track returns the record for a node's NoExecute taints. watched has, for the
// causes that this process has followed, whether they have lasted without a break.
func (t nodeRecord) track(taints []corev1.Taint, watched map[string]bool, now time.Time) nodeRecord {
	next := nodeRecord{TokenTime: t.TokenTime, Unready: t.Unready}
	done := sets.New[string]()
	for _, taint := range taints {
		cause := causeOf(taint.Key)
		if done.Has(cause) {
			continue
		}
		done.Insert(cause)

		s := taintRecordOf(taint)
		s.Since = now.UTC()
		// Trust timeAdded only on the node controller's own taints. Add a second, because it is truncated to whole seconds.
		if cause == unhealthy && !s.Added.IsZero() && s.Added.Add(time.Second).Before(now) {
			s.Since = s.Added.Add(time.Second)
		}

		unbroken, followed := watched[cause]
		i := slices.IndexFunc(t.Taints, func(old taintRecord) bool { return causeOf(old.Key) == cause })
		if i >= 0 && !t.Taints[i].Since.IsZero() {
			switch old := t.Taints[i]; {
			case followed && !unbroken:
			// We saw the taint removed, so the old time does not apply.
			case slices.ContainsFunc(taints, old.isOf):
				s = old
			case unbroken && old.Key != s.Key:
				// One health taint was swapped for the other.
				s.Since = old.Since
			}
		}
		next.Taints = append(next.Taints, s)
	}
	return next
}
