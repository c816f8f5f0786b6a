package registry

import (
	"os"
	"testing"
	"time"

	"github.com/google/go-cmp/cmp"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	clocktesting "k8s.io/utils/clock/testing"

	"github.com/trimtab/trimtab/engine/internal/modules/status"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

func TestAPartIsCollectedOnlyAfterAGraceInWhichNothingNeededIt(t *testing.T) {
	part := func(digest, version string) *store.Entry {
		return &store.Entry{ObjectMeta: metav1.ObjectMeta{Name: store.PartName(digest), ResourceVersion: version}, IsPart: true}
	}
	c, start := &collector{}, time.Now()
	steady := []*store.Entry{
		{Parts: []string{"module"}}, {Parts: []string{"history"}},
		part("module", "1"), part("history", "2"), part("spare", "3"),
	}
	for _, step := range []struct {
		after   time.Duration
		touched string
		want    []string
	}{
		{0, "4", nil},
		{collectGrace - time.Second, "5", nil},
		{collectGrace, "5", []string{store.PartName("spare")}},
		{2 * collectGrace, "5", []string{store.PartName("spare"), store.PartName("touched")}},
	} {
		var got []string
		for _, e := range c.overdue(append(steady, part("touched", step.touched)), start.Add(step.after)) {
			got = append(got, e.Name)
		}
		if diff := cmp.Diff(step.want, got); diff != "" {
			t.Errorf("after %s: %s", step.after, diff)
		}
	}
}

func TestWhichReplicasCountAsAlive(t *testing.T) {
	clock := clocktesting.NewFakeClock(time.Now())
	me := newSelf(nil, clock, nil)
	lease := func(name, host string, pid int, age time.Duration) *store.Replica {
		return &store.Replica{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Report:     status.Report{Host: host, PID: pid},
			Renewed:    clock.Now().Add(-age),
		}
	}
	slowClock := lease("slow", "other", 1, time.Hour)
	me.recordRenewal(lease("slow", "other", 1, 2*time.Hour), slowClock)
	for name, c := range map[string]struct {
		replica *store.Replica
		want    bool
	}{
		"renewed lately":                   {lease("a", "other", os.Getpid(), time.Second), true},
		"expired":                          {lease("a", "other", 1, store.LeaseDuration), false},
		"this container, before a restart": {lease("a", me.report.Host, os.Getpid(), time.Second), false},
		"another process on this host":     {lease("a", me.report.Host, os.Getppid(), time.Second), true},
		"heard from, on a slow clock":      {slowClock, true},
		"this replica, cut off":            {lease(me.name, "", 0, time.Hour), true},
	} {
		if got := me.alive(c.replica); got != c.want {
			t.Errorf("%s: alive is %t", name, got)
		}
	}
	if clock.Step(store.LeaseDuration); me.alive(slowClock) {
		t.Error("a replica that fell silent is alive")
	}
}
