package installation

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// ErrStillDeployed is why Remove does nothing about an instance that has a workload.
var ErrStillDeployed = errors.New("exists, so nothing was changed")

// Removal says what Remove takes back.
type Removal struct {
	// Only, if set, is an instance whose Deployment is gone. What the namespace's other instances need then stays.
	// If it is empty, every instance in the namespace is removed, and the chart's Deployments are scaled to zero.
	Only string
	// Controllers are those whose changes are taken back.
	Controllers []string
	// Timeout is how long to wait for the engines to stop.
	Timeout time.Duration
}

// inventory is the engines of one namespace.
type inventory struct {
	deployed []Deployed
	running  []Running
}

// Remove takes back what the engines of the job's namespace left on other objects:
//  1. Find the engines. If one runs that could not be stopped, change nothing.
//  2. Stop them, since a running engine would put everything back.
//  3. Delete the webhooks, which refuse requests while no engine runs.
//  4. Undo each controller's changes.
//  5. Delete the Leases and the canaries.
func Remove(ctx context.Context, job *uninstall.Job, removal Removal) error {
	engines, err := takeInventory(ctx, job)
	if err != nil {
		return err
	}
	var staying inventory
	if removal.Only == "" {
		err = engines.scaleDown(ctx, job)
	} else {
		staying, err = engines.without(removal.Only)
	}
	if err != nil {
		return err
	}
	if len(staying.deployed)+len(staying.running) > 0 {
		job.Only = removal.Only
	}
	if err := awaitStopped(ctx, job, removal.Timeout); err != nil {
		return err
	}

	errs := []error{admission.Uninstall(ctx, job)}
	for _, c := range app.Controllers() {
		if c.Uninstall != nil && slices.Contains(removal.Controllers, c.Name) && !staying.runs(c) {
			errs = append(errs, c.Uninstall(ctx, job))
		}
	}
	return errors.Join(append(errs, deleteOwnObjects(ctx, job))...)
}

// takeInventory also sets job.Other.
func takeInventory(ctx context.Context, job *uninstall.Job) (engines inventory, _ error) {
	home := job.Host.Namespace
	deployed, _, err := FindDeployed(ctx, job.Host)
	if err != nil {
		return engines, err
	}
	leases, err := kube.FetchAll(ctx, job.Live(), kube.Leases())
	if err != nil {
		return engines, err
	}
	// A leader's Lease stays after its engine stops, so this also finds an installation that is not running.
	for _, lease := range leases {
		if lease.Namespace != home && isOwnLease(lease.Name) {
			job.Other = "Lease " + lease.Namespace + "/" + lease.Name
		}
	}
	for _, d := range deployed {
		if d.Home == home {
			engines.deployed = append(engines.deployed, d)
		} else {
			job.Other = d.String()
		}
	}
	engines.running, err = FindRunning(ctx, job.Host.Client, home, job.Clock.Now())
	return engines, err
}

// without returns the other engines. It fails if the instance is still deployed.
func (engines inventory) without(instance string) (inventory, error) {
	var others inventory
	for _, d := range engines.deployed {
		switch {
		case d.Instance != instance:
			others.deployed = append(others.deployed, d)
		case d.DeletionTimestamp == nil:
			return others, fmt.Errorf("instance %s: %s %w", instance, d, ErrStillDeployed)
		}
	}
	others.running = slices.DeleteFunc(slices.Clone(engines.running), func(r Running) bool { return r.Instance == instance })
	return others, nil
}

func (engines inventory) runs(c controller.Descriptor) bool {
	return slices.ContainsFunc(engines.running, func(r Running) bool { return r.Serves(c) }) ||
		slices.ContainsFunc(engines.deployed, func(d Deployed) bool { return slices.Contains(d.Controllers, c.Name) })
}

// scaleDown stops the chart's Deployments. It changes nothing if any other engine runs.
func (engines inventory) scaleDown(ctx context.Context, job *uninstall.Job) error {
	ofChart := slices.DeleteFunc(slices.Clone(engines.deployed), func(d Deployed) bool { return !d.FromChart() })
	for _, r := range engines.running {
		canStop := slices.ContainsFunc(ofChart, func(d Deployed) bool { return d.Instance == r.Instance })
		if !job.DryRun && !canStop {
			return fmt.Errorf("the engine %q runs in namespace %s and is not the chart's, so nothing was changed; "+
				"stop it, and run this again", r.Instance, r.Home)
		}
	}
	for _, d := range ofChart {
		if d.Wanted == 0 {
			continue
		}
		job.Take(decision.About("apps/v1", d.Kind, &d.ObjectMeta, ""), fmt.Sprintf("scale it to zero, from %d", d.Wanted), func() error {
			_, err := job.Host.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name,
				types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
			return err
		})
	}
	return nil
}

func awaitStopped(ctx context.Context, job *uninstall.Job, timeout time.Duration) error {
	if job.DryRun {
		return nil
	}
	isRemoved := func(r Running) bool { return job.Removes(r.Instance) }
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		running, err := FindRunning(ctx, job.Host.Client, job.Host.Namespace, job.Clock.Now())
		return err == nil && !slices.ContainsFunc(running, isRemoved), nil
	})
	if err != nil {
		return errors.New("an engine still runs, and would put everything back; " +
			"run this again once it has stopped, since until then its webhooks refuse requests")
	}
	return nil
}

func isOwnLease(name string) bool {
	prefixes := []string{kube.LeaderPrefix, kube.ControllerPrefix, "trimtab-replica-", "trimtab-reserved-"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// deleteOwnObjects deletes the Leases and the canaries. Instances that stay take over or expire the Leases that they share.
func deleteOwnObjects(ctx context.Context, job *uninstall.Job) error {
	isCanary := func(string) bool { return true }
	isLease := isOwnLease
	if job.Only != "" {
		isCanary = func(name string) bool { return name == kube.CanaryName(job.Only) }
		isLease = func(name string) bool { return name == kube.LeaderPrefix+job.Only }
	}
	home := job.Host.Namespace
	return errors.Join(
		uninstall.DeleteIf(ctx, job, "Service", kube.Services().In(home).Labelled(kube.ProbeSelector), isCanary),
		uninstall.DeleteIf(ctx, job, "ResourceQuota", kube.ResourceQuotas().In(home).Labelled(kube.ProbeSelector), isCanary),
		uninstall.DeleteIf(ctx, job, "ConfigMap", kube.ConfigMaps().In(home).Labelled(kube.ProbeSelector), isCanary),
		uninstall.DeleteIf(ctx, job, "Lease", kube.Leases().In(home), isLease),
	)
}
