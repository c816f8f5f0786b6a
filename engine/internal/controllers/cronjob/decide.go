package cronjob

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
	"github.com/trimtab/trimtab/sdk"
)

func (c *Controller) decide(
	ctx context.Context, cronJob *batchv1.CronJob, s schedule, slot time.Time,
) (none decision.Decision[sdk.CronJobRunAnswer], _ error) {
	if c.point.Empty() {
		return none, nil
	}
	namespace, err := c.namespaces.Get(ctx, cronJob.Namespace)
	if err != nil {
		return none, err
	}
	in := &sdk.CronJobRunInput{
		CronJob:       sdk.CronJob{Meta: view.Meta(cronJob), Schedule: cronJob.Spec.Schedule},
		Namespace:     view.Meta(namespace),
		ScheduledTime: slot.In(s.zone).Format(time.RFC3339),
		SecondsToNext: max(int64(s.Next(slot).Sub(slot).Seconds()), 1),
	}
	return c.point.Decide(ctx, decision.Question[sdk.CronJobRunInput, sdk.CronJobRunAnswer]{
		Subject: decision.About("batch/v1", "CronJob", cronJob, in.ScheduledTime),
		Input:   in,
		Guard: func(a *sdk.CronJobRunAnswer) error {
			if delay := ptr.Deref(a.DelaySeconds, 0); delay < 0 || delay >= in.SecondsToNext {
				return fmt.Errorf("delaySeconds is %d; want 0 to %d, since the next slot would take this one's place", delay, in.SecondsToNext-1)
			}
			return nil
		},
		Effect: func(a *sdk.CronJobRunAnswer) decision.Outcome {
			if ptr.Deref(a.Skip, false) {
				return decision.Outcome{"runs": "no"}
			}
			return decision.Outcome{"runs": fmt.Sprintf("after %ds", ptr.Deref(a.DelaySeconds, 0))}
		},
	})
}

// Preview asks about the next slot of each CronJob that the engine runs.
func Preview(ctx context.Context, r *dryrun.Walk, replace bool) (err error) {
	if !r.Wants("cronjobs.batch") {
		return nil
	}
	c := &Controller{host: r.Host, replace: replace, point: decision.Serve(r.Set, points.CronJobRun())}
	if c.namespaces, err = r.Namespaces(ctx); err != nil {
		return err
	}
	cronJobs := r.Host.Client.BatchV1().CronJobs(r.Namespace())
	return dryrun.Ask(ctx, r, "cronjobs.batch", cronJobs.List, func(ctx context.Context, cronJob *batchv1.CronJob) error {
		s, _, err := parse(cronJob)
		switch {
		case !c.runs(cronJob):
			return nil
		case err != nil:
			r.Skip(decision.About("batch/v1", "CronJob", cronJob, ""), err)
			return nil
		}
		_, err = c.decide(ctx, cronJob, s, s.Next(r.Host.Clock.Now()))
		return err
	})
}

// Uninstall names the CronJobs that only the engine runs, and removes our annotation.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	cronJobs := job.Host.Client.BatchV1().CronJobs("")
	return dryrun.Ask(ctx, job.Walk, "cronjobs.batch", cronJobs.List, func(ctx context.Context, cronJob *batchv1.CronJob) error {
		if _, annotated := cronJob.Annotations[scheduleEditedAnnotation]; annotated {
			job.TakeIfAlone(decision.About("batch/v1", "CronJob", cronJob, ""), "remove the annotation "+scheduleEditedAnnotation, func() error {
				patch := kube.MetaPatch{UID: cronJob.UID, Annotations: map[string]*string{scheduleEditedAnnotation: nil}}
				return kube.Patch(ctx, job.Host.Client.BatchV1().CronJobs(cronJob.Namespace), cronJob.Name, patch)
			})
		}
		if isManaged(cronJob) && job.Alone {
			job.Leave(decision.About("batch/v1", "CronJob", cronJob, ""), "it will not run until suspend is false")
		}
		return nil
	})
}
