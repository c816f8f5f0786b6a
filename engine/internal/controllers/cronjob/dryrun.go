package cronjob

import (
	"context"

	batchv1 "k8s.io/api/batch/v1"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
)

// Preview implements controller.Previewer. It asks about the next slot of each CronJob that the engine runs.
func (o *Options) Preview(ctx context.Context, walk *dryrun.Walk, _ string) error {
	d := newDecider(walk, walk.Set, *o)
	return dryrun.Ask(ctx, walk, cronJobResource(), func(ctx context.Context, cronJob *batchv1.CronJob) error {
		if !d.runs(cronJob) {
			return nil
		}
		s, _, err := parse(cronJob)
		if err != nil {
			walk.Skip(decision.About("batch/v1", "CronJob", cronJob, ""), err)
			return nil
		}
		_, err = d.decide(ctx, cronJob, s, s.Next(walk.Clock.Now()))
		return err
	})
}
