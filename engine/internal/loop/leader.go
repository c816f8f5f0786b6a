package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
)

var errLostLease = errors.New("lost the leader's Lease; another replica may be at work, so this one stops")

// Election holds the timings of leader election, as kube-controller-manager's flags name them.
type Election struct {
	Enabled                                   bool
	LeaseDuration, RenewDeadline, RetryPeriod time.Duration
	// Namespace holds the Lease. Empty means the Host's.
	Namespace string
}

// Validate refuses timings under which a leader might outlast its Lease.
func (e Election) Validate() error {
	if e.Enabled && (e.RetryPeriod <= 0 || e.RenewDeadline.Seconds() <= e.RetryPeriod.Seconds()*leaderelection.JitterFactor || e.LeaseDuration.Truncate(time.Second) <= e.RenewDeadline) {
		return errors.New("--leader-elect-lease-duration, in whole seconds, must exceed --leader-elect-renew-deadline, and that 1.2 times --leader-elect-retry-period")
	}
	return nil
}

// Lead calls work once this replica is the instance's leader, and returns when
// work has. The Lease is given up only then, so two leaders never overlap.
// Losing it is an error: what the process remembers may no longer be true.
func (h *Host) Lead(ctx context.Context, election Election, work func(context.Context) error) error {
	name, namespace := "trimtab-leader-"+h.Instance, cmp.Or(election.Namespace, h.Namespace)
	leading := promauto.With(h.Metrics).NewGauge(prometheus.GaugeOpts{
		Name: "leader_election_master_status", Help: "1 on the replica that leads, 0 on the others.", ConstLabels: prometheus.Labels{"name": name},
	})
	if !election.Enabled {
		leading.Set(1)
		return work(ctx)
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	won := make(chan context.Context, 1)
	elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
		Lock: &resourcelock.LeaseLock{
			LeaseMeta:  metav1.ObjectMeta{Namespace: namespace, Name: name},
			Client:     h.Control.CoordinationV1(),
			LockConfig: resourcelock.ResourceLockConfig{Identity: hostname + "_" + string(uuid.NewUUID())},
		},
		LeaseDuration: election.LeaseDuration, RenewDeadline: election.RenewDeadline, RetryPeriod: election.RetryPeriod,
		Callbacks: leaderelection.LeaderCallbacks{
			OnStartedLeading: func(term context.Context) { won <- term },
			OnStoppedLeading: func() {},
		},
	})
	if err != nil {
		return fmt.Errorf("leader election: %w", err)
	}
	campaign, resign := context.WithCancel(context.WithoutCancel(ctx))
	resigned := make(chan struct{})
	go func() { elector.Run(campaign); close(resigned) }()
	defer func() {
		resign()
		<-resigned
		if elector.IsLeader() {
			h.release(ctx, namespace, name, elector.GetLeader())
		}
	}()

	select {
	case <-ctx.Done():
		return nil
	case term := <-won:
		h.Log.Info("leading", "lease", name)
		leading.Set(1)
		defer leading.Set(0)
		working, stop := context.WithCancelCause(ctx)
		defer stop(nil)
		defer context.AfterFunc(term, func() { stop(errLostLease) })()
		if err := work(working); term.Err() == nil {
			return err
		}
		return errLostLease
	}
}

// release lets the next leader start at once. client-go's ReleaseOnCancel is
// not used: after a failed renewal it tries to release before it stops the work.
func (h *Host) release(ctx context.Context, namespace, name, identity string) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), 2*time.Second)
	defer cancel()
	leases := h.Control.CoordinationV1().Leases(namespace)
	lease, err := leases.Get(ctx, name, metav1.GetOptions{})
	if err == nil && lease.Spec.HolderIdentity != nil && *lease.Spec.HolderIdentity == identity {
		lease.Spec.HolderIdentity = new("")
		_, err = leases.Update(ctx, lease, metav1.UpdateOptions{})
	}
	if err != nil {
		h.Log.Warn("could not give up the leader's Lease; it will expire", "error", err)
	}
}
