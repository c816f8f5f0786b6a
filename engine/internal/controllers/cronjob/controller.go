// Package cronjob creates the Jobs of CronJobs, at the times that the modules on cronjob.run decide.
//
// Beside the stock controller, it runs only the CronJobs that are suspended and annotated,
// and leaves their history to the stock controller. In replace mode it runs them all.
//
// A slot is one time on a CronJob's schedule.
package cronjob

import (
	"cmp"
	"context"
	"errors"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime/schema"
	batchlisters "k8s.io/client-go/listers/batch/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

const (
	managedAnnotation = "trimtab.dev/managed"
	byOwner           = "cronjob/owner"
)

// Options are the controller's settings, under kube-controller-manager's flags.
type Options struct {
	// Replace runs every CronJob.
	Replace bool
	Workers int
}

// Controller runs CronJobs. Its queue is keyed by CronJob.
type Controller struct {
	host       *kube.Host
	replace    bool
	point      *decision.Point[sdk.CronJobRunInput, sdk.CronJobRunAnswer]
	cronJobs   batchlisters.CronJobLister
	namespaces kube.Namespaces
	jobs       cache.SharedIndexInformer
	queue      *kube.Queue[cache.ObjectName]
	skew       prometheus.Histogram
	reloaded   kube.Trigger
	// unwrittenStatus has, by UID, the status that could not be written, so that its slot does not run again.
	unwrittenStatus sync.Map
	// unexpected has the UIDs of the Jobs that have had their UnexpectedJob Event.
	unexpected sync.Map
	edits      editTracker
}

// New asks for the point. The caches are filled by Lead.
func New(host *kube.Host, set *decision.Set, options Options) (*Controller, error) {
	if options.Workers < 1 {
		return nil, errors.New("--concurrent-cron-job-syncs must be positive")
	}
	c := &Controller{
		host:    host,
		replace: options.Replace,
		point:   decision.Serve(set, points.CronJobRun()),
		skew: promauto.With(host.Metrics).NewHistogram(prometheus.HistogramOpts{
			Name:    "cronjob_controller_job_creation_skew_duration_seconds",
			Help:    "Time from when a Job was due, any delay included, until it was made.",
			Buckets: prometheus.ExponentialBuckets(1, 2, 10),
		}),
	}
	c.edits.seen = map[cache.ObjectName]seenSchedule{}
	c.queue = kube.NewQueue(host, kube.QueueOptions{Name: "cronjob", Workers: options.Workers, RetryMax: 30 * time.Second}, c.reconcile)
	c.reloaded = host.NewTrigger("cronjob_modules", func() { c.requeueNamespace("") })
	c.point.OnChange(c.reloaded.Ask)
	return c, nil
}

// Lists are the resources that Lead will watch.
func (*Controller) Lists() []schema.GroupVersionResource {
	batch := batchv1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{batch("cronjobs"), batch("jobs"), corev1.SchemeGroupVersion.WithResource("namespaces")}
}

// Lead runs on the leader until ctx ends.
func (c *Controller) Lead(ctx context.Context) error {
	if filled, err := c.host.FillLate(ctx, "cronjob", c.Lists(), c.watch); !filled {
		return err
	}
	c.host.MarkRunning("cronjob")
	kube.Together(ctx, c.queue.Run, c.reloaded.Run)
	return nil
}

func (c *Controller) watch() ([]cache.DoneChecker, error) {
	cronJobs := c.host.Informers.Batch().V1().CronJobs()
	c.cronJobs = cronJobs.Lister()
	c.namespaces = c.host.WatchNamespaces(c.requeueNamespace)
	c.jobs = c.host.Informers.Batch().V1().Jobs().Informer()
	ownerKey := func(job *batchv1.Job) []string { return []string{job.Namespace + "/" + string(ownerOf(job).UID)} }
	if err := kube.Index(c.jobs, byOwner, ownerKey); err != nil {
		return nil, err
	}
	return []cache.DoneChecker{
		c.namespaces.Synced,
		kube.Watch(cronJobs.Informer(), func(was, is *batchv1.CronJob) {
			if is != nil {
				c.edits.observe(is, c.host.Clock.Now())
			}
			c.queue.Add(cache.MetaObjectToName(cmp.Or(is, was)))
		}),
		kube.Watch(c.jobs, func(was, is *batchv1.Job) {
			if is == nil {
				c.unexpected.Delete(was.UID)
			}
			for _, job := range []*batchv1.Job{was, is} {
				if job != nil && ownerOf(job).Kind == "CronJob" {
					c.queue.Add(cache.NewObjectName(job.Namespace, ownerOf(job).Name))
				}
			}
		}),
	}, nil
}

func ownerOf(job *batchv1.Job) metav1.OwnerReference {
	return ptr.Deref(metav1.GetControllerOfNoCopy(job), metav1.OwnerReference{})
}

func (c *Controller) requeueNamespace(namespace string) {
	all, _ := c.cronJobs.CronJobs(namespace).List(labels.Everything()) // a lister's List does not fail
	for _, cronJob := range all {
		c.queue.AddBehind(cache.MetaObjectToName(cronJob))
	}
}

func isManaged(cronJob *batchv1.CronJob) bool {
	return ptr.Deref(cronJob.Spec.Suspend, false) && cronJob.Annotations[managedAnnotation] == "true"
}

// runs reports whether the engine makes a CronJob's Jobs.
func (c *Controller) runs(cronJob *batchv1.CronJob) bool {
	runsAsStock := c.replace && !ptr.Deref(cronJob.Spec.Suspend, false)
	return cronJob.DeletionTimestamp == nil && (isManaged(cronJob) || runsAsStock)
}

// reconcile brings one CronJob up to date:
//  1. Restore a status that an earlier reconcile could not write.
//  2. Update the list of active Jobs.
//  3. Run or skip the latest slot.
//  4. Write the status.
//  5. In replace mode, delete old Jobs and report unexpected ones.
func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (result kube.Result, err error) {
	cronJob, _ := c.cronJobs.CronJobs(key.Namespace).Get(key.Name) // a lister's only error is NotFound
	if cronJob == nil {
		c.edits.forget(key)
		return result, nil
	}
	value, annotated := cronJob.Annotations[managedAnnotation]
	wantsManaged := annotated && value != "false"
	if wantsManaged && !isManaged(cronJob) && !c.replace {
		c.host.Events.Event(cronJob, corev1.EventTypeWarning, "NotManaged",
			"the engine runs a CronJob only if it has suspend: true and "+managedAnnotation+`: "true"`)
	}
	if !c.replace && !c.runs(cronJob) {
		return result, nil
	}

	p := &cronJobSync{
		Controller: c,
		cronJob:    cronJob,
		status:     *cronJob.Status.DeepCopy(),
		jobs:       kube.Indexed[batchv1.Job](c.jobs, byOwner, cronJob.Namespace+"/"+string(cronJob.UID)),
	}
	p.editTimes = c.edits.observe(cronJob, c.host.Clock.Now())
	p.editedAt = later(p.editedAt, storedEdit(cronJob))
	if stored, ok := c.unwrittenStatus.Load(cronJob.UID); ok {
		lost := stored.(batchv1.CronJobStatus)
		if lastHandled(cronJob, p.status).Before(lost.LastScheduleTime.Time) {
			p.status.LastScheduleTime = lost.LastScheduleTime
			p.status.Active = lost.Active
		}
	}

	if err := p.updateActive(ctx); err != nil {
		return result, err
	}
	if c.runs(cronJob) {
		var next time.Time
		next, err = p.schedule(ctx)
		result = c.host.At(next)
	}

	// Write the status before deleting old Jobs. Until then, only those Jobs show which slots have run.
	if writeErr := p.writeStatus(ctx); writeErr != nil {
		if p.status.LastScheduleTime != nil {
			c.unwrittenStatus.Store(cronJob.UID, p.status)
		}
		return result, errors.Join(err, writeErr)
	}
	c.unwrittenStatus.Delete(cronJob.UID)
	if !c.replace {
		return result, err
	}
	return result, errors.Join(err, p.prune(ctx), p.reportUnexpectedJobs(ctx))
}
