package loop

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/uuid"
	coordinationinformers "k8s.io/client-go/informers/coordination/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/leaderelection"
	"k8s.io/client-go/tools/leaderelection/resourcelock"
	"k8s.io/utils/ptr"
)

// LeaderPrefix and the instance name the leader's Lease.
const LeaderPrefix = "trimtab-leader-"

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
	name, namespace, leading := LeaderPrefix+h.Instance, cmp.Or(election.Namespace, h.Namespace), h.leading
	if !election.Enabled {
		leading.Set(1)
		return work(ctx)
	}
	hostname, err := os.Hostname()
	if err != nil {
		return err
	}
	identity := hostname + "_" + string(uuid.NewUUID())
	defer h.release(ctx, namespace, name, identity)
	vacated := make(chan struct{}, 1)
	watching, stopWatching := context.WithCancel(ctx)
	defer stopWatching()
	go h.watchVacancy(watching, namespace, name, vacated)
	for {
		won := make(chan context.Context, 1)
		elector, err := leaderelection.NewLeaderElector(leaderelection.LeaderElectionConfig{
			Lock: &resourcelock.LeaseLock{
				LeaseMeta: metav1.ObjectMeta{Namespace: namespace, Name: name}, Client: h.Control.CoordinationV1(), LockConfig: resourcelock.ResourceLockConfig{Identity: identity},
			},
			LeaseDuration: election.LeaseDuration, RenewDeadline: election.RenewDeadline, RetryPeriod: election.RetryPeriod,
			Callbacks: leaderelection.LeaderCallbacks{OnStartedLeading: func(term context.Context) { won <- term }, OnStoppedLeading: func() {}},
		})
		if err != nil {
			return fmt.Errorf("leader election: %w", err)
		}
		campaign, cancel := context.WithCancel(context.WithoutCancel(ctx))
		resigned := make(chan struct{})
		go func() { elector.Run(campaign); close(resigned) }()
		resign := func() { cancel(); <-resigned }
		select {
		case <-ctx.Done():
			resign()
			return nil
		case <-vacated:
			// A new campaign tries at once, where the old would sleep for up to two retry periods.
			resign()
		case term := <-won:
			defer resign()
			stopWatching()
			h.Log.Info("leading", "lease", name)
			leading.Set(1)
			defer leading.Set(0)
			return during(ctx, term, work)
		}
	}
}

func during(ctx, term context.Context, work func(context.Context) error) error {
	working, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	defer context.AfterFunc(term, func() { stop(errLostLease) })()
	if err := work(working); term.Err() == nil {
		return err
	}
	return errLostLease
}

// watchVacancy is only a shortcut, so it is quiet about its errors.
func (h *Host) watchVacancy(ctx context.Context, namespace, name string, vacated chan<- struct{}) {
	leases := coordinationinformers.NewFilteredLeaseInformer(h.Control, namespace, 0, cache.Indexers{}, func(options *metav1.ListOptions) {
		options.FieldSelector = "metadata.name=" + name
	})
	Watch(leases, func(was, is *coordinationv1.Lease) {
		if was != nil && is != nil && ptr.Deref(is.Spec.HolderIdentity, "") == "" {
			select {
			case vacated <- struct{}{}:
			default:
			}
		}
	})
	leases.RunWithContext(Unlogged(ctx))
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
	if UnlessGone(err) != nil {
		h.Log.Warn("could not give up the leader's Lease; it will expire", "error", err)
	}
}
