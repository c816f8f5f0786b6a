package cronjob

import (
	"fmt"
	"strings"
	"time"
	_ "time/tzdata" // the image has no zone files

	"github.com/robfig/cron/v3"
	batchv1 "k8s.io/api/batch/v1"
)

// tooManyMissed is the number of missed slots above which Kubernetes warns that the clock may be wrong.
const tooManyMissed = 100

type schedule struct {
	cron.Schedule
	zone *time.Location
}

// parse returns a CronJob's schedule. On an error, it also returns the reason for an Event.
func parse(cronJob *batchv1.CronJob) (s schedule, reason string, err error) {
	text := cronJob.Spec.Schedule
	s.zone = time.Local
	if cronJob.Spec.TimeZone != nil {
		if s.zone, err = time.LoadLocation(*cronJob.Spec.TimeZone); err != nil {
			return s, "UnknownTimeZone", err
		}
		// An old object may have a time zone in its schedule. That one takes precedence.
		if !strings.Contains(text, "TZ") {
			text = "TZ=" + *cronJob.Spec.TimeZone + " " + text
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
	if s.Next(cronJob.CreationTimestamp.Time).IsZero() {
		return s, "InvalidSchedule", fmt.Errorf("%q never comes", cronJob.Spec.Schedule)
	}
	return s, "", nil
}

// latest returns the last slot that is after since and not after now, or zero.
func (s schedule) latest(since, now time.Time) (slot time.Time) {
	if every, ok := s.Schedule.(cron.ConstantDelaySchedule); ok {
		if passed := now.Sub(since).Truncate(every.Delay); passed > 0 {
			return since.Add(passed)
		}
		return slot
	}
	// Look back twice as far each time, so that even a year's outage takes few steps.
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
	for range tooManyMissed + 1 {
		since = s.Next(since)
		if since.After(slot) {
			return false
		}
	}
	return true
}

// lastHandled is the time up to which every slot has been run or skipped.
func lastHandled(cronJob *batchv1.CronJob, status batchv1.CronJobStatus) time.Time {
	if status.LastScheduleTime != nil {
		return status.LastScheduleTime.Time
	}
	return cronJob.CreationTimestamp.Time
}

// jobName returns the name of a slot's Job. The stock controller uses the same name, so the two cannot both run a slot.
func jobName(cronJob *batchv1.CronJob, slot time.Time) string {
	return fmt.Sprintf("%s-%d", cronJob.Name, slot.Unix()/60)
}
