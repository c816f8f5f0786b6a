package kube

import (
	"errors"
	"fmt"
	"time"

	"k8s.io/client-go/tools/leaderelection"
)

// Election holds the timings of leader election, as kube-controller-manager's flags name them.
type Election struct {
	Enabled                                   bool
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// Namespace holds the Lease. Empty means the Host's.
	Namespace string
}

// Validate refuses timings under which a leader might outlast its Lease.
func (e Election) Validate() error {
	switch {
	case !e.Enabled:
	case e.RetryPeriod <= 0 || e.RenewDeadline.Seconds() <= e.RetryPeriod.Seconds()*leaderelection.JitterFactor:
		return errors.New("--leader-elect-retry-period must be positive, and --leader-elect-renew-deadline more than 1.2 times that")
	case e.storedDuration() < e.RenewDeadline+e.RetryPeriod:
		// After a renewal the leader waits one retry period, and only then starts on its deadline.
		return fmt.Errorf("--leader-elect-lease-duration, in whole seconds, must be at least "+
			"--leader-elect-renew-deadline plus --leader-elect-retry-period, %s here, or two replicas could lead at once",
			e.RenewDeadline+e.RetryPeriod)
	}
	return nil
}

// storedDuration is how long the other replicas wait. It is rounded down, since a Lease holds whole seconds.
func (e Election) storedDuration() time.Duration { return e.LeaseDuration.Truncate(time.Second) }

// requestTimeout leaves time for another try when one request hangs.
func (e Election) requestTimeout() time.Duration { return e.RenewDeadline / 2 }

// writeWindow is how long after a renewal the leader may write. The rest of the Lease is for writes in flight.
func (e Election) writeWindow() time.Duration {
	return e.RenewDeadline + min(e.RetryPeriod, (e.storedDuration()-e.RenewDeadline)/2)
}
