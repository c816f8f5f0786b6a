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

// latestYearlySlot is the latest slot of a yearly CronJob, which makes a test independent of the time of day.
func latestYearlySlot(zone *time.Location) time.Time {
	return time.Date(time.Now().In(zone).Year(), 1, 1, 0, 0, 0, 0, zone)
}

func slotName(name string, slot time.Time) string { return fmt.Sprintf("%s-%d", name, slot.Unix()/60) }

// cronJob makes a yearly one. Until setLastSchedule is called, it has no slot.
func (w *world) cronJob(name string, edits ...func(*batchv1.CronJob)) {
	w.t.Helper()
	cj := &batchv1.CronJob{ObjectMeta: named(name), Spec: batchv1.CronJobSpec{Schedule: "@yearly", TimeZone: new("UTC")}}
	cj.Spec.JobTemplate.Labels, cj.Spec.JobTemplate.Spec.Template.Spec = files{"of": name}, newPod("", "").Spec
	cj.Spec.JobTemplate.Spec.Template.Spec.RestartPolicy = corev1.RestartPolicyNever
	for _, edit := range edits {
		edit(cj)
	}
	create(w, w.client.BatchV1().CronJobs(w.name), cj)
}

// managed hands a CronJob to the engine: it is annotated, and suspended so that the stock controller ignores it.
func managed(cj *batchv1.CronJob) {
	cj.Spec.Suspend, cj.Annotations = new(true), files{"trimtab.dev/managed": "true"}
}

// setLastSchedule writes a CronJob's status: when it last ran, and which of its Jobs are running.
func (w *world) setLastSchedule(name string, since time.Time, running ...*batchv1.Job) {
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

func (w *world) finishJob(job string, day int, succeeded bool) {
	w.t.Helper()
	status := `"conditions": [{"type": "FailureTarget", "status": "True"}, {"type": "Failed", "status": "True"}]`
	if succeeded {
		status = `"completionTime": "2020-01-0%[1]dT01:00:00Z", ` +
			`"conditions": [{"type": "SuccessCriteriaMet", "status": "True"}, {"type": "Complete", "status": "True"}]`
	}
	patch := fmt.Sprintf(`{"status": {"startTime": "2020-01-0%[1]dT00:00:00Z", `+status+`}}`, day)
	w.must(errorOf(w.client.BatchV1().Jobs(w.name).Patch(w.ctx, job, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, "status")))
}

// describeRuns describes a CronJob's Jobs and status.
func (w *world) describeRuns(name string) string {
	w.t.Helper()
	jobs, err := w.client.BatchV1().Jobs(w.name).List(w.ctx, metav1.ListOptions{LabelSelector: "of=" + name})
	w.must(err)
	status := get(w, w.client.BatchV1().CronJobs(w.name), name).Status
	var facts []string
	for _, job := range jobs.Items {
		active := slices.ContainsFunc(status.Active, func(ref corev1.ObjectReference) bool { return ref.UID == job.UID })
		facts = append(facts,
			strings.TrimSpace(job.Name+either(active, "*", "")+" "+job.Annotations[batchv1.CronJobScheduledTimestampAnnotation]))
	}
	for _, when := range []*metav1.Time{status.LastScheduleTime, status.LastSuccessfulTime} {
		if when != nil {
			facts = append(facts, when.UTC().Format("2006-01-02T15"))
		}
	}
	return fmt.Sprintf("%s; %d active", strings.Join(facts, ", "), len(status.Active))
}

func (w *world) awaitRuns(name, want string) {
	w.t.Helper()
	w.eventually(func() error {
		if got := w.describeRuns(name); got != want {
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
	past, slot := time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC), latestYearlySlot(time.UTC)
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
			w.setLastSchedule(name, past, w.jobOf(name, "z-"+name))
		}
		w.cronJob("history")
		for day := 1; day <= 7; day++ {
			w.finishJob(w.jobOf("history", fmt.Sprint("h", 8-day)).Name, day, day <= 5)
		}
		w.cronJob("unrecorded")
		w.jobOf("unrecorded", slotName("unrecorded", slot))
		w.setLastSchedule("unrecorded", past, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Namespace: side, Name: "lost", UID: "lost"}})

		var stop func()
		if side == "stock" {
			stop = w.startStockControllers("cronjob-controller").Kill
		} else {
			stop = w.engine("--replace=cronjob").Kill
		}
		w.awaitRuns("allow", fresh("allow")+"z-allow*, "+now+"; 2 active")
		w.awaitRuns("replace", fresh("replace")+now+"; 1 active")
		w.awaitRuns("zoned", "z-zoned*, "+slotName("zoned", latestYearlySlot(tokyo))+"* "+latestYearlySlot(tokyo).Format(time.RFC3339)+
			", "+latestYearlySlot(tokyo).UTC().Format("2006-01-02T15")+"; 2 active")
		w.awaitRuns("history", "h1, h3, h4, h5, 2020-01-05T01; 0 active")
		if side == "engine" { // Kubernetes 1.34 never records it
			w.awaitRuns("unrecorded", slotName("unrecorded", slot)+"*, "+now+"; 1 active")
		}
		w.awaitEvent(side, "forbid", "JobAlreadyActive")
		w.awaitRuns("forbid", "z-forbid*, 2021-01-01T00; 1 active")
		for _, name := range []string{"forbid", "late", "asleep"} {
			w.finishJob("z-"+name, 1, true)
		}
		w.awaitRuns("forbid", fresh("forbid")+"z-forbid, "+now+", 2020-01-01T01; 1 active")
		w.awaitRuns("late", "z-late, 2021-01-01T00, 2020-01-01T01; 0 active")
		w.awaitRuns("asleep", "z-asleep, 2021-01-01T00, 2020-01-01T01; 0 active")
		stop()
	}
}

func TestManagedCronJobsBesideStock(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	w.startStockControllers("cronjob-controller")
	past, slot := time.Date(2021, 1, 1, 0, 0, 0, 0, time.UTC), latestYearlySlot(time.UTC)

	// After eight hours with no engine, only the latest slot runs.
	w.cronJob("often", managed, func(cj *batchv1.CronJob) { cj.Spec.Schedule = "* * * * *" })
	w.setLastSchedule("often", time.Now().Add(-8*time.Hour))
	p, began := w.proxy(), time.Now()
	e := w.engine(p.flag)
	w.awaitEvent(w.name, "often", "TooManyMissedTimes")
	w.awaitEvent(w.name, "often", "SuccessfulCreate")
	if made := p.written("/jobs"); made > 1+int(time.Now().Unix()/60-began.Unix()/60) {
		t.Errorf("it made %d Jobs", made)
	}
	w.kubectl("", "-n", w.name, "delete", "cronjob", "often")

	due := time.Now().Add(3 * time.Second).Truncate(time.Second)
	w.activateAnswer("cronjob.run",
		fmt.Sprintf(`{"delayed": {"delaySeconds": %d}, "skipped": {"skip": true, "reason": "a freeze"}, `+
			`"greedy": {"delaySeconds": 99999999}}[input.cronJob.name]`, int(due.Sub(slot).Seconds())))
	for _, name := range []string{"delayed", "skipped", "greedy"} {
		w.cronJob(name, managed, func(cj *batchv1.CronJob) {
			if name == "delayed" {
				cj.Spec.StartingDeadlineSeconds = new(int64(300))
			}
		})
		w.setLastSchedule(name, past)
	}
	w.awaitEvent(w.name, "skipped", "Skipped", "a freeze")
	w.awaitEvent(w.name, "greedy", "ModuleFailed", "the next slot would take")
	w.awaitEvent(w.name, "delayed", "SuccessfulCreate", "as decided by cronjob.run@")
	if job := get(w, w.client.BatchV1().Jobs(w.name), slotName("delayed", slot)); job.CreationTimestamp.Time.Before(due) {
		t.Errorf("it was made at %s, before %s", job.CreationTimestamp, due)
	}

	// Neither a slot that was skipped nor one whose Job has gone runs later, even on a cache that has yet to hear.
	w.cronJob("once", managed)
	w.setLastSchedule("once", past, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "x", UID: "x"}})
	w.awaitEvent(w.name, "once", "SuccessfulCreate")
	resume := p.stall("cronjobs")
	w.must(w.client.BatchV1().Jobs(w.name).Delete(w.ctx, slotName("once", slot), metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
	w.activateAnswer("cronjob.run", "{}")
	resume()
	e.awaitIdle("cronjob")
	for _, name := range []string{"once", "skipped"} {
		w.awaitRuns(name, slot.Format("2006-01-02T15")+"; 0 active")
	}
	p.before.Store(new(func(request string) bool { return !strings.HasSuffix(request, "/unwritten/status") }))
	w.cronJob("unwritten", managed)
	w.setLastSchedule("unwritten", past)
	w.awaitEvent(w.name, "unwritten", "SuccessfulCreate")
	w.must(w.client.BatchV1().Jobs(w.name).Delete(w.ctx, slotName("unwritten", slot), metav1.DeleteOptions{
		PropagationPolicy: new(metav1.DeletePropagationBackground),
	}))
	p.before.Store(nil)
	w.awaitRuns("unwritten", slot.Format("2006-01-02T15")+"; 0 active")
	w.cronJob("half", managed, func(cj *batchv1.CronJob) { cj.Spec.Suspend = nil })
	w.awaitEvent(w.name, "half", "NotManaged")

	w.contains(w.runExample("cronjobs"), "== cronjob.run", "spread-cronjobs@", "runs: after")
	offsets := map[string]bool{}
	for i := range 20 {
		input := fmt.Sprintf(`{"cronJob": {"name": "job-%d"}, "secondsToNext": 600}`, i)
		offsets[w.command(input, nil, "eval", checkout+"/policies/spread-cronjobs", "--input", "-").stdout] = true
	}
	if len(offsets) < 17 {
		t.Errorf("twenty CronJobs have only %d offsets", len(offsets))
	}
}
