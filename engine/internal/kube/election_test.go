package kube

import (
	"testing"
	"time"
)

func TestTimingsThatAllowTwoLeadersAreRefused(t *testing.T) {
	for _, c := range []struct {
		lease, renew, retry float64
		valid               bool
	}{
		{15, 10, 2, true},
		{15, 10, 5, true}, // csi-provisioner's
		{137, 107, 26, true},
		{15, 14, 10, false},
		{15, 14, 2, false},
		{4.9, 4, 0.5, false},
		{15, 2, 2, false},
		{15, 10, 0, false},
	} {
		seconds := func(n float64) time.Duration { return time.Duration(n * float64(time.Second)) }
		e := Election{Enabled: true, LeaseDuration: seconds(c.lease), RenewDeadline: seconds(c.renew), RetryPeriod: seconds(c.retry)}
		if err := e.Validate(); (err == nil) != c.valid {
			t.Errorf("%+v: got %v", c, err)
		}
		if c.valid && e.writeWindow() >= e.storedDuration() {
			t.Errorf("%+v: the leader may write for %s", c, e.writeWindow())
		}
	}
}
