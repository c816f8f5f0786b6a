package cronjob

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// Uninstall names the CronJobs that only the engine runs, and removes our annotation.
func Uninstall(ctx context.Context, job *uninstall.Job) error {
	return dryrun.Ask(ctx, job.Walk, cronJobResource(), func(ctx context.Context, cronJob *batchv1.CronJob) error {
		if _, annotated := cronJob.Annotations[scheduleEditedAnnotation]; annotated {
			job.TakeIfAlone(decision.About("batch/v1", "CronJob", cronJob, ""), "remove the annotation "+scheduleEditedAnnotation, func() error {
				patch := kube.MetaPatch{UID: cronJob.UID, Annotations: map[string]*string{scheduleEditedAnnotation: nil}}
				return kube.Patch(ctx, job.Host.Client.BatchV1().CronJobs(cronJob.Namespace), cronJob.Name, patch)
			})
		}
		if isManaged(cronJob) && job.Alone() {
			job.Leave(decision.About("batch/v1", "CronJob", cronJob, ""), "it will not run until suspend is false")
		}
		return nil
	})
}
