// Package cronjob makes CronJobs' Jobs, when the modules on cronjob.run say.
//
// Beside the stock controller it runs those that are suspended and annotated, and
// leaves their history to stock. In its place it runs all.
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

// Controller is keyed by CronJob.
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
	// unwritten has, by UID, the status that could not be written, so that its slot does not run again.
	unwritten sync.Map
	// unexpected has the UIDs of the Jobs that have had their UnexpectedJob Event.
	unexpected sync.Map
	edits      editTracker
}

// New asks for the point. The caches are filled by Lead.
func New(host *kube.Host, set *decision.Set, options Options) (*Controller, error) {
	if options.Workers < 1 {
		return nil, errors.New("--concurrent-cron-job-syncs must be positive")
	}
	c := &Controller{host: host, replace: options.Replace, point: decision.Serve(set, points.CronJobRun()), skew: promauto.With(host.Metrics).NewHistogram(prometheus.HistogramOpts{
		Name: "cronjob_controller_job_creation_skew_duration_seconds", Help: "Time from when a Job was due, any delay included, until it was made.", Buckets: prometheus.ExponentialBuckets(1, 2, 10),
	})}
	c.edits.seen = map[cache.ObjectName]seenSchedule{}
	c.queue = kube.NewQueue(host, kube.QueueOptions{Name: "cronjob", Workers: options.Workers, RetryMax: 30 * time.Second}, c.reconcile)
	c.reloaded = host.NewTrigger("cronjob_modules", func() { c.revisit("") })
	c.point.OnChange(c.reloaded.Ask)
	return c, nil
}

// Lists are the resources that Lead will watch.
func (*Controller) Lists() []schema.GroupVersionResource {
	batch := batchv1.SchemeGroupVersion.WithResource
	return []schema.GroupVersionResource{batch("cronjobs"), batch("jobs"), corev1.SchemeGroupVersion.WithResource("namespaces")}
}

// Lead is for the leader, and works until ctx ends.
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
	c.cronJobs, c.namespaces, c.jobs = cronJobs.Lister(), c.host.WatchNamespaces(c.revisit), c.host.Informers.Batch().V1().Jobs().Informer()
	if err := kube.Index(c.jobs, byOwner, func(job *batchv1.Job) []string { return []string{job.Namespace + "/" + string(ownerOf(job).UID)} }); err != nil {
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

func (c *Controller) revisit(namespace string) {
	all, _ := c.cronJobs.CronJobs(namespace).List(labels.Everything()) // a lister's List does not fail
	for _, cj := range all {
		c.queue.AddBehind(cache.MetaObjectToName(cj))
	}
}

func isManaged(cj *batchv1.CronJob) bool {
	return ptr.Deref(cj.Spec.Suspend, false) && cj.Annotations[managedAnnotation] == "true"
}

// runs reports whether the engine makes a CronJob's Jobs.
func (c *Controller) runs(cj *batchv1.CronJob) bool {
	return cj.DeletionTimestamp == nil && (isManaged(cj) || (c.replace && !ptr.Deref(cj.Spec.Suspend, false)))
}

func (c *Controller) reconcile(ctx context.Context, key cache.ObjectName) (result kube.Result, err error) {
	cj, _ := c.cronJobs.CronJobs(key.Namespace).Get(key.Name) // a lister's only error is NotFound
	if cj == nil {
		c.edits.forget(key)
		return result, nil
	}
	if value, annotated := cj.Annotations[managedAnnotation]; annotated && value != "false" && !isManaged(cj) && !c.replace {
		c.host.Events.Event(cj, corev1.EventTypeWarning, "NotManaged", "the engine runs a CronJob only if it has suspend: true and "+managedAnnotation+`: "true"`)
	}
	if !c.replace && !c.runs(cj) {
		return result, nil
	}
	p := &cronJobSync{Controller: c, cj: cj, status: *cj.Status.DeepCopy(), jobs: kube.Indexed[batchv1.Job](c.jobs, byOwner, cj.Namespace+"/"+string(cj.UID))}
	p.editTimes = c.edits.observe(cj, c.host.Clock.Now())
	p.editedAt = later(p.editedAt, storedEdit(cj))
	if lost, ok := c.unwritten.Load(cj.UID); ok && lastHandled(cj, p.status).Before(lost.(batchv1.CronJobStatus).LastScheduleTime.Time) {
		p.status.LastScheduleTime, p.status.Active = lost.(batchv1.CronJobStatus).LastScheduleTime, lost.(batchv1.CronJobStatus).Active
	}
	if err := p.updateActive(ctx); err != nil {
		return result, err
	}
	if c.runs(cj) {
		var next time.Time
		next, err = p.schedule(ctx)
		result = c.host.At(next)
	}
	// History goes only once the status says which slots have run.
	if failed := p.writeStatus(ctx); failed != nil {
		if p.status.LastScheduleTime != nil {
			c.unwritten.Store(cj.UID, p.status)
		}
		return result, errors.Join(err, failed)
	}
	c.unwritten.Delete(cj.UID)
	if !c.replace {
		return result, err
	}
	return result, errors.Join(err, p.prune(ctx), p.reportUnexpectedJobs(ctx))
}
