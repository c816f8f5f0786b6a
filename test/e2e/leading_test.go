package e2e

import (
	"context"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/csidriver"
)

// quickElection has a Lease of 4 s.
func quickElection() []string {
	return []string{"--leader-elect-lease-duration=4s", "--leader-elect-renew-deadline=3s", "--leader-elect-retry-period=500ms"}
}

func (w *world) leaseHolder(name string) string {
	w.t.Helper()
	lease, err := w.client.CoordinationV1().Leases(w.home).Get(w.ctx, name, metav1.GetOptions{})
	if err != nil {
		return ""
	}
	return *lease.Spec.HolderIdentity
}

func TestALeaderThatWasFrozenPastItsLeaseWritesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d, p := w.driver(csidriver.Options{}), w.proxy()
	w.class(d.name, nil)
	frozen := w.engine(d.replaceSidecarFlags(append(quickElection(), p.flag)...)...)
	frozen.awaitLead()
	w.must(frozen.Signal(syscall.SIGSTOP))
	claim := w.claim("")
	w.engine(d.replaceSidecarFlags(quickElection()...)...).awaitLead()
	w.bound(claim)
	// These wait in the frozen leader's watch. Each would be a write.
	for range 10 {
		w.awaitEvent(w.name, w.claim("", cloneOf(&pvc{ObjectMeta: named("absent")})).Name, "cannot copy")
	}

	writes := func() int { return p.written("") - p.written("/leases") }
	before := writes()
	w.must(frozen.Signal(syscall.SIGCONT))
	frozen.awaitExit("lost the leader's Lease")
	equal(w, "writes besides Leases", before, writes())
}

func TestALeaderOutlivesOneRenewalThatHangs(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d, p := w.driver(csidriver.Options{}), w.proxy()
	e := w.engine(d.replaceSidecarFlags(p.flag, "--leader-elect-renew-deadline=10s", "--leader-elect-retry-period=200ms")...)
	e.awaitLead()
	var renewals atomic.Int32
	release := make(chan struct{})
	defer close(release)
	p.before.Store(new(func(request string) bool {
		if strings.HasPrefix(request, "PUT") && strings.Contains(request, "trimtab-leader") && renewals.Add(1) == 1 {
			<-release
			return false
		}
		return true
	}))
	w.until("it renews again, or stops", func() bool { return renewals.Load() > 5 || strings.Contains(e.Log(), "lost the leader's Lease") })
	e.awaitMetric(`leader_election_master_status{.*} 1`)
}

func TestAnotherReplicaLeadsWhenTheLeadersDriverDies(t *testing.T) {
	t.Parallel()
	w, dying, first := newStorageWorld(t)
	first.awaitLead()
	healthy := w.driver(csidriver.Options{})
	second := w.engine(healthy.replaceSidecarFlags()...)
	dying.Stop()
	w.request(healthy, w.claim(""))
	first.awaitMetric(`leader_election_master_status{.*} 0`)

	// With every driver down there is nobody to give way to.
	healthy.Stop()
	second.awaitLog("a CSI driver does not answer")
	first.Kill()
	second.awaitMetric(`leader_election_master_status{.*} 1`)
}

func TestOneInstanceRunsEachClusterWideController(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	start := func(instance string, flags ...string) *engine {
		return w.engine(append(flags, "--instance="+instance, "--controllers=cronjob,eviction")...)
	}
	first := start("first")
	first.awaitController("cronjob")
	second := start("second")
	second.awaitLog(`so this one waits" controller=cronjob instance=first`)

	// The instance's next leader does not wait for the controller's Lease.
	w.must(first.Stop())
	first = start("first")
	first.awaitController("cronjob")
	equal(w, "the second instance runs CronJobs", 0, second.value(`trimtab_controller_running{controller="cronjob"}`))

	// An instance in stock's place does the whole job, so the others give way.
	start("third", "--replace=cronjob").awaitController("cronjob")
	equal(w, "the instance that runs CronJobs", "third", w.leaseHolder("trimtab-controller-cronjob"))
}

func TestNoReplicaActsOnWhatARestoreOfEtcdUndid(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	// The API server refuses permissions for a moment when it starts.
	w.lacksPermissions = true
	d := w.driver(csidriver.Options{})
	w.class(d.name, nil)
	w.put("m", rego(`answer := {"reclaimPolicy": "Retain"}`))
	restoreAfterEdit := func(before func()) {
		w.awaitState("m", "Active")
		backup, err := w.cluster.BackUpEtcd()
		w.must(err)
		w.activate("m", rego(`answer := {"reclaimPolicy": "Delete"}`))
		before()
		w.must(w.cluster.RestoreEtcd(w.ctx, backup))
		claim := w.claim("", annotated("volume.kubernetes.io/storage-provisioner", d.name))
		w.until("the claim has a volume", func() bool { return errorOf(w.volumes().Get(w.ctx, volumeName(claim), metav1.GetOptions{})) == nil })
		equal(w, "its reclaim policy", corev1.PersistentVolumeReclaimRetain,
			get(w, w.volumes(), volumeName(claim)).Spec.PersistentVolumeReclaimPolicy)
	}

	// This leader keeps its Lease through the restore.
	leader := w.engine(d.replaceSidecarFlags("--instance=patient")...)
	leader.awaitLead()
	restoreAfterEdit(func() {})
	w.must(leader.Stop())

	leader = w.engine(d.replaceSidecarFlags(quickElection()...)...)
	leader.awaitLead()
	w.engine(d.replaceSidecarFlags(quickElection()...)...)
	restoreAfterEdit(leader.Kill)
}

func TestARollbackToARevisionThatLacksAPartChangesNothing(t *testing.T) {
	t.Parallel()
	w, d, e := newStorageWorld(t)
	w.activate("m", signing("first"))
	part := w.stored("trimtab.dev/store=part")[0]
	w.activate("m", signing("second"))
	w.must(w.configMaps().Delete(w.ctx, part.Name, metav1.DeleteOptions{}))
	w.contains(w.cli(2, "rollback", "m", "--timeout=5s").stderr, "nothing was changed", "is missing")
	equal(w, "the signer", "second", w.decidingModule(d))

	// The part may also go between the command's check and the engine's load.
	part.ResourceVersion = ""
	create(w, w.configMaps(), &part)
	w.must(e.Signal(syscall.SIGSTOP))
	w.cli(0, "rollback", "m", "--wait=false")
	w.must(w.configMaps().Delete(w.ctx, part.Name, metav1.DeleteOptions{}))
	w.must(e.Signal(syscall.SIGCONT))
	w.until("the status names the cause", func() bool { return strings.Contains(w.awaitState("m", "Pending").Message, "is missing") })
	equal(w, "the signer", "second", w.decidingModule(d))
}

func TestAStandbyQueuesNothing(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{})
	w.class(d.name, nil)
	flags := d.replaceSidecarFlags("--replace=protection")
	leader := w.engine(flags...)
	leader.awaitController("protection")
	standby := w.engine(flags...)

	claim := w.claim("")
	w.bound(claim)
	w.must(w.claims().Delete(w.ctx, claim.Name, metav1.DeleteOptions{}))
	w.awaitNoLeaks(d, 0)
	for _, queue := range []string{"storage", "pvcprotection"} {
		series := `workqueue_adds_total{name="` + queue + `"}`
		added, found := standby.series(series)
		if !found || added != 0 || leader.value(series) == 0 {
			t.Errorf("%s: the standby queued %v keys (the metric exists: %t), and the leader %v", queue, added, found, leader.value(series))
		}
	}
}

func TestALeaderThatWasFrozenInTheMiddleOfACallMakesNoVolume(t *testing.T) {
	t.Parallel()
	w := newWorld(t)
	d := w.driver(csidriver.Options{MaxCalls: 1})
	w.class(d.name, nil)
	release := make(chan struct{})
	d.SetHooks(csidriver.Hooks{AfterCreate: func(context.Context, *csi.CreateVolumeRequest, *csi.CreateVolumeResponse) error {
		<-release
		return nil
	}})
	frozen := w.engine(d.replaceSidecarFlags(append(quickElection(), "--timeout=1m")...)...)

	// The second call begins while the Lease is valid, and waits inside gRPC for the first to end.
	first := w.claim("")
	w.until("the driver is asked", func() bool { return len(d.requestsFor(first)) > 0 })
	second := w.claim("")
	w.awaitEvent(w.name, second.Name, "provisioning volume")
	w.must(frozen.Signal(syscall.SIGSTOP))
	close(release)

	w.engine(d.replaceSidecarFlags(quickElection()...)...).awaitLead()
	for _, claim := range []*pvc{first, second} {
		w.bound(claim)
		w.must(w.claims().Delete(w.ctx, claim.Name, metav1.DeleteOptions{}))
	}
	w.awaitNoLeaks(d, 0)

	w.must(frozen.Signal(syscall.SIGCONT))
	frozen.awaitExit("lost the leader's Lease")
	equal(w, "volumes in the driver", 0, len(d.Volumes()))
}
