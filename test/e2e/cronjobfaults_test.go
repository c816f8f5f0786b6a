package e2e

import (
	"fmt"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestCronJobsOnEditsAndUnusualInput(t *testing.T) {
	t.Parallel()
	root := ownWorld(t)
	step := func(name string, run func(w *world)) { t.Run(name, func(t *testing.T) { run(root.in(t)) }) }
	edit := func(w *world, name, spec string) {
		w.kubectl("", "-n", w.name, "patch", "cronjob", name, "-p", `{"spec":{`+spec+`}}`)
	}

	// A daily CronJob last ran twelve hours ago. The edits give it a slot six hours ago.
	lastRun := time.Now().UTC().Add(-12 * time.Hour).Truncate(time.Hour)
	oldHour, newHour := lastRun.Hour(), lastRun.Add(6*time.Hour).Hour()
	daily := func(w *world, name string, edits ...func(*batchv1.CronJob)) {
		w.cronJob(name, append(edits, func(cj *batchv1.CronJob) { cj.Spec.Schedule = fmt.Sprintf("0 %d * * *", oldHour) })...)
		w.setLastSchedule(name, lastRun)
	}
	// staysIdle lists a Job that does not exist as active. Once that is dropped, the engine has had a pass.
	staysIdle := func(w *world, name string) {
		w.t.Helper()
		w.setLastSchedule(name, lastRun, &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: "lost", UID: "lost"}})
		w.awaitRuns(name, lastRun.Format("2006-01-02T15")+"; 0 active")
	}

	step("no slot from before an edit runs", func(w *world) {
		e := w.engine("--replace=cronjob")
		edits := map[string]string{
			"moved":   fmt.Sprintf(`"schedule": "0 %d * * *"`, newHour),
			"doubled": fmt.Sprintf(`"schedule": "0 %d,%d * * *"`, oldHour, newHour),
			"zoned":   `"timeZone": "Etc/GMT+6"`,
		}
		for name, spec := range edits {
			daily(w, name)
			staysIdle(w, name)
			edit(w, name, spec)
			staysIdle(w, name)
		}
		e.Kill()
		w.engine("--replace=cronjob")
		for name := range edits {
			staysIdle(w, name)
		}

		edit(w, "moved", `"schedule": "@every 2s"`)
		w.awaitEvent(w.name, "moved", "SuccessfulCreate")
		w.until("the edit is forgotten", func() bool { return len(get(w, w.client.BatchV1().CronJobs(w.name), "moved").Annotations) == 0 })
		w.kubectl("", "-n", w.name, "delete", "cronjob", "moved")
	})

	step("nor from before an edit while no engine ran", func(w *world) {
		daily(w, "unseen", managed)
		edit(w, "unseen", fmt.Sprintf(`"schedule": "0 %d * * *"`, newHour))
		w.engine()
		staysIdle(w, "unseen")
	})

	step("any other edit still makes up for a missed slot", func(w *world) {
		daily(w, "resumed", func(cj *batchv1.CronJob) { cj.Spec.Suspend = new(true) })
		w.setLastSchedule("resumed", lastRun.Add(-24*time.Hour))
		w.engine("--replace=cronjob", "--concurrent-cron-job-syncs=1")
		edit(w, "resumed", `"suspend": false`)
		w.awaitEvent(w.name, "resumed", "SuccessfulCreate")
	})

	step("a Job made by hand is unexpected", func(w *world) {
		stock := w.startStockControllers("cronjob-controller")
		byHand := func(name string) {
			w.cronJob(name)
			w.kubectl("", "-n", w.name, "create", "job", name+"-by-hand", "--from=cronjob/"+name)
			w.awaitEvent(w.name, name, "UnexpectedJob", name+"-by-hand")
		}
		byHand("under-stock")
		stock.Kill()

		w.engine("--replace=cronjob")
		w.cronJob("replaced", func(cj *batchv1.CronJob) { cj.Spec.ConcurrencyPolicy = batchv1.ReplaceConcurrent })
		w.setLastSchedule("replaced", latestYearlySlot(time.UTC).AddDate(-1, 0, 0))
		w.awaitEvent(w.name, "replaced", "SuccessfulCreate")
		byHand("under-the-engine")
		events := w.kubectl("", "-n", w.name, "get", "events", "--field-selector=involvedObject.name=replaced")
		equal(w, "a scheduled Job is unexpected", false, strings.Contains(events, "UnexpectedJob"))
	})

	step("a malformed status.active holds nothing up", func(w *world) {
		w.engine("--replace=cronjob")
		w.cronJob("nameless")
		w.setLastSchedule("nameless", latestYearlySlot(time.UTC).AddDate(-1, 0, 0), &batchv1.Job{}, &batchv1.Job{ObjectMeta: named("a/b")})
		w.awaitEvent(w.name, "nameless", "SuccessfulCreate")
	})

	step("a lastScheduleTime in the future is reported", func(w *world) {
		w.engine("--replace=cronjob")
		w.cronJob("future")
		w.setLastSchedule("future", latestYearlySlot(time.UTC).AddDate(5, 0, 0))
		w.awaitEvent(w.name, "future", "status.lastScheduleTime")
	})

	step("a refused status is reported", func(w *world) {
		w.denyEngineWrites("UPDATE", "cronjobs/status")
		w.engine("--replace=cronjob")
		w.cronJob("denied")
		w.setLastSchedule("denied", latestYearlySlot(time.UTC).AddDate(-1, 0, 0))
		w.awaitEvent(w.name, "denied", "WriteRefused", denialMessage)
	})

	step("a stale history limit deletes nothing", func(w *world) {
		w.cronJob("kept", func(cj *batchv1.CronJob) { cj.Spec.FailedJobsHistoryLimit = new(int32(0)) })
		w.cronJob("witness")
		p := w.proxy()
		e := w.engine("--replace=cronjob", p.flag)
		e.awaitController("cronjob")
		e.awaitIdle("cronjob")
		defer p.stall("cronjobs")()
		edit(w, "kept", `"failedJobsHistoryLimit": 5`)
		w.finishJob(w.jobOf("kept", "failed").Name, 1, false)

		// Jobs share one watch, so once this later one is recorded, the engine has heard of the first.
		w.finishJob(w.jobOf("witness", "later").Name, 1, true)
		w.awaitRuns("witness", "later, 2020-01-01T01; 0 active")
		e.awaitIdle("cronjob")
		get(w, w.client.BatchV1().Jobs(w.name), "failed")
	})
}
