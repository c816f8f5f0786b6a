package cronjob

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

// manyMissed is where Kubernetes warns that the clock may be wrong.
const manyMissed = 100

type schedule struct {
	cron.Schedule
	zone *time.Location
}

// parse returns the Event's reason with its error.
func parse(cj *batchv1.CronJob) (s schedule, reason string, err error) {
	text := cj.Spec.Schedule
	if s.zone = time.Local; cj.Spec.TimeZone != nil {
		if s.zone, err = time.LoadLocation(*cj.Spec.TimeZone); err != nil {
			return s, "UnknownTimeZone", err
		}
		// Old objects may have a zone in the schedule, and that wins.
		if !strings.Contains(text, "TZ") {
			text = "TZ=" + *cj.Spec.TimeZone + " " + text
		}
	}
	if strings.Contains(text, "TZ=") && !strings.Contains(text, " ") {
		return s, "UnparseableSchedule", fmt.Errorf("%q has only a time zone", text) // the library would panic
	}
	if s.Schedule, err = cron.ParseStandard(text); err != nil {
		return s, "UnparseableSchedule", err
	}
	if spec, ok := s.Schedule.(*cron.SpecSchedule); ok {
		s.zone = spec.Location
	}
	if s.Next(cj.CreationTimestamp.Time).IsZero() {
		return s, "InvalidSchedule", fmt.Errorf("%q never comes", cj.Spec.Schedule)
	}
	return s, "", nil
}

// latest is the last slot after since that has come, or zero.
func (s schedule) latest(since, now time.Time) (slot time.Time) {
	if every, ok := s.Schedule.(cron.ConstantDelaySchedule); ok {
		if passed := now.Sub(since).Truncate(every.Delay); passed > 0 {
			return since.Add(passed)
		}
		return slot
	}
	// Look back twice as far each time, so that a year's outage costs little.
	for back := time.Minute; ; back *= 2 {
		from := now.Add(-back)
		if from.Before(since) {
			from = since
		}
		for next := s.Next(from); !next.IsZero() && !next.After(now); next = s.Next(next) {
			slot = next
		}
		if !slot.IsZero() || from.Equal(since) {
			return slot
		}
	}
}

func (s schedule) missedMany(since, slot time.Time) bool {
	for range manyMissed + 1 {
		if since = s.Next(since); since.After(slot) {
			return false
		}
	}
	return true
}

// lastHandled is the time up to which every slot has been run or skipped.
func lastHandled(cj *batchv1.CronJob, status batchv1.CronJobStatus) time.Time {
	if status.LastScheduleTime != nil {
		return status.LastScheduleTime.Time
	}
	return cj.CreationTimestamp.Time
}

// jobName is the lock on a slot, shared with the stock controller.
func jobName(cj *batchv1.CronJob, slot time.Time) string {
	return fmt.Sprintf("%s-%d", cj.Name, slot.Unix()/60)
}
