package cronjob

import (
	"math/rand/v2"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func at(text string) time.Time {
	when, _ := time.Parse(time.RFC3339, text)
	return when
}

func cronJob(schedule, zone string) *batchv1.CronJob {
	return &batchv1.CronJob{
		ObjectMeta: metav1.ObjectMeta{Name: "backup", CreationTimestamp: metav1.NewTime(at("2024-12-01T00:00:00Z"))},
		Spec:       batchv1.CronJobSpec{Schedule: schedule, TimeZone: &zone},
	}
}

func TestTheLatestSlotAndItsName(t *testing.T) {
	for _, c := range [][5]string{
		{"0 0 * * *", "UTC", "2024-12-31T00:00:00Z", "2025-01-01T00:00:00Z", "backup-28928160"},
		{"* * * * *", "UTC", "2024-12-31T16:00:00Z", "2025-01-01T00:00:59Z", "backup-28928160"},
		{"0 9 * * *", "Asia/Tokyo", "2020-01-01T00:00:00Z", "2025-01-01T23:00:00Z", "backup-28928160"},
		{"CRON_TZ=Asia/Tokyo 0 9 * * *", "UTC", "2020-01-01T00:00:00Z", "2025-01-01T23:00:00Z", "backup-28928160"},
		{"@every 90m", "UTC", "2024-12-31T21:00:00Z", "2025-01-01T01:00:00Z", "backup-28928160"},
	} {
		cj := cronJob(c[0], c[1])
		s, _, err := parse(cj)
		if err != nil {
			t.Fatal(err)
		}
		if got := jobName(cj, s.latest(at(c[2]), at(c[3]))); got != c[4] {
			t.Errorf("%v: got %s", c, got)
		}
	}
}

func TestTheLatestSlotIsTheLastOfAWalk(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for _, text := range []string{"*/7 * * * *", "30 2 * * *", "30 1 * * 0", "0 6-9 * * 1-5", "0 0 29 2 *", "@monthly"} {
		s, _, err := parse(cronJob(text, "America/New_York"))
		if err != nil {
			t.Fatal(err)
		}
		for range 100 {
			since := at("2024-02-01T00:00:00Z").Add(time.Duration(random.IntN(300*86400)) * time.Second)
			now := since.Add(time.Duration(random.IntN(1<<random.IntN(22))) * time.Second)
			var want time.Time
			missed := 0
			for next := s.Next(since); !next.After(now); next = s.Next(next) {
				want, missed = next, missed+1
			}
			if got := s.latest(since, now); !got.Equal(want) || (missed > 0 && s.missedMany(since, got) != (missed > 100)) {
				t.Fatalf("%s from %s to %s: got %s, want %s, the last of %d", text, since, now, got, want, missed)
			}
		}
	}
}

func TestSchedulesThatCannotRun(t *testing.T) {
	for want, cj := range map[string]*batchv1.CronJob{
		"UnknownTimeZone":     cronJob("* * * * *", "Mars/Olympus"),
		"UnparseableSchedule": cronJob("TZ=UTC", "UTC"),
		"InvalidSchedule":     cronJob("0 0 31 2 *", "UTC"),
	} {
		if _, reason, err := parse(cj); reason != want || err == nil {
			t.Errorf("got %s, %v; want %s", reason, err, want)
		}
	}
}
