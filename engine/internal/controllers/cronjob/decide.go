package cronjob

import (
	"context"
	"fmt"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

// decider asks the modules about slots. The controller and the dry run share it.
type decider struct {
	replace    bool
	point      *decision.Point[sdk.CronJobRunInput, sdk.CronJobRunAnswer]
	namespaces kube.Lister[*corev1.Namespace]
}

func newDecider(reader kube.Reader, set *decision.Set, options Options) decider {
	return decider{
		replace:    options.Replace,
		point:      decision.Serve(set, points.CronJobRun()),
		namespaces: kube.Read(reader, kube.Namespaces()),
	}
}

// runs reports whether the engine makes a CronJob's Jobs.
func (d decider) runs(cronJob *batchv1.CronJob) bool {
	runsAsStock := d.replace && !ptr.Deref(cronJob.Spec.Suspend, false)
	return cronJob.DeletionTimestamp == nil && (isManaged(cronJob) || runsAsStock)
}

func (d decider) decide(
	ctx context.Context, cronJob *batchv1.CronJob, s schedule, slot time.Time,
) (none decision.Decision[sdk.CronJobRunAnswer], _ error) {
	if d.point.Empty() {
		return none, nil
	}
	namespace, err := d.namespaces.GetOrFetch(ctx, cronJob.Namespace)
	if err != nil {
		return none, err
	}
	return d.point.Decide(ctx, question(cronJob, namespace, s, slot))
}

func question(
	cronJob *batchv1.CronJob, namespace *corev1.Namespace, s schedule, slot time.Time,
) decision.Question[sdk.CronJobRunInput, sdk.CronJobRunAnswer] {
	in := &sdk.CronJobRunInput{
		CronJob:       sdk.CronJob{Meta: view.Meta(cronJob), Schedule: cronJob.Spec.Schedule},
		Namespace:     view.Meta(namespace),
		ScheduledTime: slot.In(s.zone).Format(time.RFC3339),
		SecondsToNext: max(int64(s.Next(slot).Sub(slot).Seconds()), 1),
	}
	return decision.Question[sdk.CronJobRunInput, sdk.CronJobRunAnswer]{
		Subject: decision.About("batch/v1", "CronJob", cronJob, in.ScheduledTime),
		Input:   in,
		Guard:   func(a *sdk.CronJobRunAnswer) error { return check(in, a) },
		Effect: func(a *sdk.CronJobRunAnswer) decision.Outcome {
			if ptr.Deref(a.Skip, false) {
				return decision.Outcome{"runs": "no"}
			}
			return decision.Outcome{"runs": fmt.Sprintf("after %ds", ptr.Deref(a.DelaySeconds, 0))}
		},
	}
}

// check is the guard of cronjob.run. Only a test's input has no secondsToNext.
func check(in *sdk.CronJobRunInput, answer *sdk.CronJobRunAnswer) error {
	delay := ptr.Deref(answer.DelaySeconds, 0)
	if in.SecondsToNext > 0 && (delay < 0 || delay >= in.SecondsToNext) {
		return fmt.Errorf("delaySeconds is %d; want 0 to %d, since the next slot would take this one's place", delay, in.SecondsToNext-1)
	}
	return view.CheckSeconds("delaySeconds", answer.DelaySeconds)
}
