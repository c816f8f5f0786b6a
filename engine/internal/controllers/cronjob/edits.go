package cronjob

import (
	"encoding/json"
	"sync"
	"time"

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"
)

// scheduleEditedAnnotation records on a CronJob when its schedule was edited.
//
//trimtab:hidden
const scheduleEditedAnnotation = "trimtab.dev/schedule-edited"

// editTracker notices when a CronJob's schedule or time zone changes. A new schedule
// has slots in the past that were never due, and those must not run as missed ones.
type editTracker struct {
	mu   sync.Mutex
	seen map[cache.ObjectName]seenSchedule
}

type seenSchedule struct {
	uid            types.UID
	generation     int64
	schedule, zone string
	editTimes
}

type editTimes struct {
	// editedAt is when the schedule last changed, or zero if no edit is known. No slot up to then runs.
	editedAt time.Time
	// unwatchedUntil is when this process first saw the CronJob, if its spec had already been edited by then. Otherwise it is zero.
	unwatchedUntil time.Time
}

// observe records a CronJob's schedule, and returns what is known about edits to it.
// Both the informer and the workers call it, because either may be the first to see a new generation.
func (t *editTracker) observe(cronJob *batchv1.CronJob, now time.Time) editTimes {
	t.mu.Lock()
	defer t.mu.Unlock()
	key := cache.MetaObjectToName(cronJob)
	last := t.seen[key]
	current := seenSchedule{
		uid:        cronJob.UID,
		generation: cronJob.Generation,
		schedule:   cronJob.Spec.Schedule,
		zone:       ptr.Deref(cronJob.Spec.TimeZone, ""),
	}
	now = now.Truncate(time.Second) // The annotation stores whole seconds.
	switch {
	case last.uid != current.uid:
		if cronJob.Generation > 1 {
			current.unwatchedUntil = now
		}
	case last.generation >= current.generation:
		return last.editTimes
	case last.schedule != current.schedule || last.zone != current.zone:
		current.editedAt = now
	default:
		current.editTimes = last.editTimes
	}
	t.seen[key] = current
	return current.editTimes
}

func (t *editTracker) forget(key cache.ObjectName) {
	t.mu.Lock()
	defer t.mu.Unlock()
	delete(t.seen, key)
}

// storedEdit returns the time of an edit that an earlier reconcile stored, or zero.
func storedEdit(cronJob *batchv1.CronJob) time.Time {
	// A value that does not parse counts as none, and the next write removes it.
	editedAt, _ := time.Parse(time.RFC3339, cronJob.Annotations[scheduleEditedAnnotation])
	return editedAt
}

// editAnnotation is the patch that keeps the time of an edit until a later slot has been handled.
// It is nil if the CronJob needs none.
func (p *cronJobSync) editAnnotation() map[string]*string {
	stored, annotated := p.cronJob.Annotations[scheduleEditedAnnotation]
	if p.editedAt.After(lastHandled(p.cronJob, p.status)) {
		if wanted := p.editedAt.UTC().Format(time.RFC3339); wanted != stored {
			return map[string]*string{scheduleEditedAnnotation: &wanted}
		}
	} else if annotated {
		return map[string]*string{scheduleEditedAnnotation: nil}
	}
	return nil
}

// missedEdit reports whether the schedule was edited while no engine watched.
// It detects that by a last run at a time that is not on the schedule.
func (p *cronJobSync) missedEdit(s schedule) bool {
	_, isInterval := s.Schedule.(cron.ConstantDelaySchedule)
	lastRun := p.status.LastScheduleTime
	if isInterval || lastRun == nil {
		return false
	}
	if p.unwatchedUntil.IsZero() || p.editedAt.After(lastRun.Time) {
		return false
	}
	return !s.Next(lastRun.Add(-time.Second)).Equal(lastRun.Time)
}

// scheduleWrittenAt is the last write by a client that manages the schedule or the time zone.
// It needs a live object, since the cache drops managedFields.
func scheduleWrittenAt(live *batchv1.CronJob) (latest time.Time) {
	for _, entry := range live.ManagedFields {
		var fields struct {
			Spec map[string]json.RawMessage `json:"f:spec"`
		}
		if entry.Time == nil || entry.FieldsV1 == nil || json.Unmarshal(entry.FieldsV1.GetRawBytes(), &fields) != nil {
			continue
		}
		if fields.Spec["f:schedule"] != nil || fields.Spec["f:timeZone"] != nil {
			latest = later(latest, entry.Time.Time)
		}
	}
	return latest
}

func later(a, b time.Time) time.Time {
	if b.After(a) {
		return b
	}
	return a
}
