package cronjob

import (
	batchv1 "k8s.io/api/batch/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// noticeStock reports the Jobs that the stock controller creates.
func (c *Controller) noticeStock() *kube.StockWrites {
	writes := c.host.NewStockWrites("cronjob", kube.ControllerManager, stock().HowToStop())
	kube.NoticeStock(writes, c.jobs, kube.StockField[*batchv1.Job]{
		Kind:   "Job",
		Action: "created",
		Path:   []any{"metadata", "annotations", batchv1.CronJobScheduledTimestampAnnotation},
		Value:  func(job *batchv1.Job) string { return job.Annotations[batchv1.CronJobScheduledTimestampAnnotation] },
	})
	return writes
}
