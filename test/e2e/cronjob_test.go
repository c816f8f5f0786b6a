package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// newYear is the latest slot of a yearly CronJob, which makes a test independent of the time of day.
func newYear(zone *time.Location) time.Time {
	return time.Date(time.Now().In(zone).Year(), 1, 1, 0, 0, 0, 0, zone)
}

func slotName(name string, slot time.Time) string { return fmt.Sprintf("%s-%d", name, slot.Unix()/60) }

// cronJob makes a yearly one. Until overdue is called, it has no slot.
func (w *world) cronJob(name string, edits ...func(*batchv1.CronJob)) {
	w.t.Helper()
	cj := &batchv1.CronJob{ObjectMeta: named(name), Spec: batchv1.CronJobSpec{Schedule: "@yearly", TimeZone: new("UTC")}}
	cj.Spec.JobTemplate.Labels, cj.Spec.JobTemplate.Spec.Template.Spec = files{"of": name}, worker("", "").Spec
	cj.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	for _, edit := range edits {
		edit(cj)
	}
	create(w, w.client.BatchV1().CronJobs(w.name), cj)
}

func managed(cj *batchv1.CronJob) {
	cj.Spec.Suspend, cj.Annotations = new(true), files{"trimtab.dev/managed": "true"}
}

// overdue says that it last ran long ago, and that these Jobs of it are running.
func (w *world) overdue(name string, since time.Time, running ...*batchv1.Job) {
	w.t.Helper()
	var active []string
	for _, job := range running {
		active = append(active, fmt.Sprintf(`{"kind": "Job", "namespace": %q, "name": %q, "uid": %q}`, job.Namespace, job.Name, job.UID))
	}
	patch := fmt.Sprintf(`{"status": {"lastScheduleTime": %q, "active": [%s]}}`, since.UTC().Format(time.RFC3339), strings.Join(active, ","))
	w.must(errorOf(w.client.BatchV1().CronJobs(w.name).Patch(w.ctx, name,
		types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")))
}

func (w *world) jobOf(cronJob, name string) *batchv1.Job {
	w.t.Helper()
	cj := get(w, w.client.BatchV1().CronJobs(w.name), cronJob)
	return create(w, w.client.BatchV1().Jobs(w.name), &batchv1.Job{Spec: cj.Spec.JobTemplate.Spec, ObjectMeta: metav1.ObjectMeta{
		Name: name, Labels: files{"of": cronJob}, OwnerReferences: []metav1.OwnerReference{
			*metav1.NewControllerRef(cj, batchv1.SchemeGroupVersion.WithKind("CronJob")),
		},
	}})
}

func (w *world) finish(job string, day int, well bool) {
	w.t.Helper()
	status := `"conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]`
	if well {
		status = `"completionTime": "2020-01-0%[1]dT01:00:00Z", ` +
			`"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]`
	}
	patch := fmt.Sprintf(`{"status": {"startTime": "2020-01-0%[1]dT00:00:00Z", `+status+`}}`, day)
	w.must(errorOf(w.client.BatchV1().Jobs(w.name).Patch(w.ctx, job, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")))
}

// ran describes a CronJob's Jobs and status.
func (w *world) ran(name string) string {
	w.t.Helper()
	jobs, err := w.client.BatchV1().Jobs(w.name).List(w.ctx, metav1.ListOptions{LabelSelector: "of=" + name})
	w.must(err)
	status := get(w, w.client.BatchV1().CronJobs(w.name), name).Status
	var facts []string
	for _, job := range jobs.Items {
		active := slices.ContainsFunc(status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID })
		facts = append(facts,
			strings.TrimSpace(job.Name+map[bool]string{true: "*"}[active]+" "+job.Annotations[batchv1.CronJobScheduledTimestampAnnotation]))
	}
	for _, when := range []*metav1.Time{status.LastScheduleTime, status.LastSuccessfulTime} {
		if when != nil {
			facts = append(facts, when.UTC().Format("2006-01-02T15"))
		}
	}
	return fmt.Sprintf("%s; %d active", strings.Join(facts, ", "), len(status.Active))
}

func (w *world) hasRun(name, want string) {
	w.t.Helper()
	w.eventually(func() error {
		if got := w.ran(name); got != want {
			return fmt.Errorf("%s: got %q, want %q", name, got, want)
		}
		return nil
	})
}

func TestCronJobsRunAsUnderStock(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	tokyo, err := time.LoadLocation("Asia/Tokyo")
	w.must(err)
	past, slot := time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC), newYear(time.UTC)
	fresh := func(name string) string {
		return slotName(name, slot) + "* " + slot.Format(time.RFC3339) + ", "
	}
	now := slot.Format("2006-01-02T15")
	for _, side := range []string{"stock", "engine"} {
		w.name = side
		w.kubectl("", "create", "namespace", side)
		for name, edit := range map[string]func(*batchv1.CronJobSpec){
			"allow": func(*batchv1.CronJobSpec) {}, "forbid": func(s *batchv1.CronJobSpec) { s.ConcurrencyPolicy = "Forbid" },
			"replace": func(s *batchv1.CronJobSpec) {
				s.ConcurrencyPolicy = "Replace"
			},
			"zoned": func(s *batchv1.CronJobSpec) { s.TimeZone = new("Asia/Tokyo") },
			"late": func(s *batchv1.CronJobSpec) {
				s.StartingDeadlineSeconds = new(int64(1))
			},
			"asleep": func(s *batchv1.CronJobSpec) { s.Suspend = new(true) },
		} {
			w.cronJob(name, func(cj *batchv1.CronJob) { edit(&cj.Spec) })
			w.overdue(name, past, w.jobOf(name, "z-"+name))
		}
		w.cronJob("history")
		for day := 1; day <= 7; day++ {
			w.finish(w.jobOf("history", fmt.Sprint("h", 8-day)).Name, day, day <= 5)
		}
		w.cronJob("unrecorded")
		w.jobOf("unrecorded", slotName("unrecorded", slot))
		w.overdue("unrecorded", past, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: side, Name: "lost", UID: "lost"}})

		var stop func()
		if side == "stock" {
			stop = w.stock("cronjob-controller").Kill
		} else {
			stop = w.engine("--replace=cronjob").Kill
		}
		w.hasRun("allow", fresh("allow")+"z-allow*, "+now+"; 2 active")
		w.hasRun("replace", fresh("replace")+now+"; 1 active")
		w.hasRun("zoned", "z-zoned*, "+slotName("zoned", newYear(tokyo))+"* "+newYear(tokyo).Format(time.RFC3339)+
			", "+newYear(tokyo).UTC().Format("2006-01-02T15")+"; 2 active")
		w.hasRun("history", "h1, h3, h4, h5, 2020-01-05T01; 0 active")
		if side == "engine" { // Kubernetes 1.34 never records it
			w.hasRun("unrecorded", slotName("unrecorded", slot)+"*, "+now+"; 1 active")
		}
		w.event(side, "forbid", "JobAlreadyActive")
		w.hasRun("forbid", "z-forbid*, 2021-01-01T00; 1 active")
		for _, name := range []string{"forbid", "late", "asleep"} {
			w.finish("z-"+name, 1, true)
		}
		w.hasRun("forbid", fresh("forbid")+"z-forbid, "+now+", 2020-01-01T01; 1 active")
		w.hasRun("late", "z-late, 2021-01-01T00, 2020-01-01T01; 0 active")
		w.hasRun("asleep", "z-asleep, 2021-01-01T00, 2020-01-01T01; 0 active")
		stop()
	}
}

func TestManagedCronJobsBesideStock(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.stock("cronjob-controller")
	past, slot := time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC), newYear(time.UTC)

	// After eight hours with no engine, only the latest slot runs.
	w.cronJob("often", managed, func(cj *batchv1.CronJob) { cj.Spec.Schedule = "* * * * *" })
	w.overdue("often", time.Now().Add(-8*time.Hour))
	p, began := w.proxy(), time.Now()
	e := w.engine(p.flag)
	w.event(w.name, "often", "TooManyMissedTimes")
	w.event(w.name, "often", "SuccessfulCreate")
	if made := p.written("/jobs"); made > 1+int(time.Now().Unix()/60-began.Unix()/60) {
		t.Errorf("it made %d Jobs", made)
	}
	w.kubectl("", "-n", w.name, "delete", "cronjob", "often")

	due := time.Now().Add(3 * time.Second).Truncate(time.Second)
	w.answers("cronjob.run",
		fmt.Sprintf(`{"delayed": {"delaySeconds": %d}, "skipped": {"skip": true, "reason": "a freeze"}, `+
			`"greedy": {"delaySeconds": 99999999}}[input.cronJob.name]`, int(due.Sub(slot).Seconds())))
	for _, name := range []string{"delayed", "skipped", "greedy"} {
		w.cronJob(name, managed, func(cj *batchv1.CronJob) {
			if name == "delayed" {
				cj.Spec.StartingDeadlineSeconds = new(int64(300))
			}
		})
		w.overdue(name, past)
	}
	w.event(w.name, "skipped", "Skipped", "a freeze")
	w.event(w.name, "greedy", "ModuleFailed", "the next slot would take")
	w.event(w.name, "delayed", "SuccessfulCreate", "as decided by cronjob.run@")
	if job := get(w, w.client.BatchV1().Jobs(w.name), slotName("delayed", slot)); job.CreationTimestamp.Time.Before(due) {
		t.Errorf("it was made at %s, before %s", job.CreationTimestamp, due)
	}

	// Neither a slot that was skipped nor one whose Job has gone runs later, even on a cache that has yet to hear.
	w.cronJob("once", managed)
	w.overdue("once", past, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "x", UID: "x"}})
	w.event(w.name, "once", "SuccessfulCreate")
	resume := p.stall("cronjobs")
	w.must(w.client.BatchV1().Jobs(w.name).Delete(w.ctx, slotName("once", slot), metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
	w.answers("cronjob.run", "{}")
	resume()
	e.idle("cronjob")
	for _, name := range []string{"once", "skipped"} {
		w.hasRun(name, slot.Format("2006-01-02T15")+"; 0 active")
	}
	p.before.Store(new(func(request string) bool { return !strings.HasSuffix(request, "/unwritten/status") }))
	w.cronJob("unwritten", managed)
	w.overdue("unwritten", past)
	w.event(w.name, "unwritten", "SuccessfulCreate")
	w.must(w.client.BatchV1().Jobs(w.name).Delete(w.ctx, slotName("unwritten", slot), metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
	p.before.Store(nil)
	w.hasRun("unwritten", slot.Format("2006-01-02T15")+"; 0 active")
	w.cronJob("half", managed, func(cj *batchv1.CronJob) { cj.Spec.Suspend = nil })
	w.event(w.name, "half", "NotManaged")

	w.contains(w.follow("cronjobs"), "== cronjob.run", "spread-cronjobs@", "runs: after")
	offsets := map[string]bool{}
	for i := range 20 {
		input := fmt.Sprintf(`{"cronJob": {"name": "job-%d"}, "secondsToNext": 600}`, i)
		offsets[w.command(input, nil, "eval", checkout+"/policies/spread-cronjobs", "--input", "-").stdout] = true
	}
	if len(offsets) < 17 {
		t.Errorf("twenty CronJobs have only %d offsets", len(offsets))
	}
}
