package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	appsv1 "k8s.io/api/apps/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

func uninstallCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "uninstall",
		Short: "Take back what the engine left on other objects, and list what stays",
		Long: `Take back what the engine left on other objects, and list what stays.

It scales the chart's Deployment to zero first, since a running engine would put
it all back. Run it before or after helm uninstall, and as often as you like.
Modules, PolicyQuotas and volumes are never deleted.`,
		Example: "  engine uninstall --dry-run\n  engine uninstall",
		Args:    cobra.NoArgs,
	}
	target := clusterFlags(cmd.Flags())
	output := formatFlag(cmd, "")
	dryRun := cmd.Flags().Bool("dry-run", false, "only say what would be done")
	timeout := cmd.Flags().Duration("timeout", time.Minute, "how long to wait for the engines to stop")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		session, err := openDryRun(cmd, target, nil)
		if err != nil {
			return err
		}
		defer session.close()
		ctx := cmd.Context()
		job := &uninstall.Job{Walk: &session.Walk, Host: session.host, DryRun: *dryRun}
		job.Report = uninstall.Report{Taken: []uninstall.Step{}, Left: []uninstall.Step{}, Failed: []uninstall.Step{}}
		// Check that the namespace exists. With a mistyped one, this could look like the cluster's only installation.
		if _, err := session.host.Client.CoreV1().Namespaces().Get(ctx, session.store.Namespace, metav1.GetOptions{}); err != nil {
			return fmt.Errorf("%w; give the engine's with --namespace, or if that has been deleted, create it again, empty", err)
		}
		own, err := findDeployments(ctx, job, session)
		if err != nil {
			return err
		}
		steps := uninstallSteps()
		errs := []error{stopEngines(ctx, job, session.store, own, *timeout)}
		if errs[0] != nil {
			steps = nil
		}
		for _, step := range steps {
			errs = append(errs, step(ctx, job))
		}
		for _, m := range session.modules {
			job.Leave(decision.Subject{Kind: "ConfigMap", Namespace: session.store.Namespace, Name: m.ConfigMap},
				"a module; it goes with the namespace, as does its history")
		}
		if *output != "" {
			errs = append(errs, output.print(cmd.OutOrStdout(), job.Report))
		} else {
			printUninstall(cmd, job)
		}
		if len(job.Report.Failed) > 0 {
			errs = append(errs, fmt.Errorf("%d steps failed; run this again", len(job.Report.Failed)))
		}
		return errors.Join(errs...)
	}
	return cmd
}

// uninstallSteps begins with the webhooks, which refuse requests while no engine runs.
func uninstallSteps() []func(context.Context, *uninstall.Job) error {
	steps := []func(context.Context, *uninstall.Job) error{admission.Uninstall}
	for _, c := range app.Controllers() {
		if c.Uninstall != nil {
			steps = append(steps, c.Uninstall)
		}
	}
	return append(steps, deleteOwnObjects)
}

// findDeployments returns the chart's Deployments, and sets job.Alone if there is no other installation.
// If an engine runs that it could not stop, it fails before anything is changed.
func findDeployments(ctx context.Context, job *uninstall.Job, session *dryRunSession) (own []appsv1.Deployment, err error) {
	ofChart := metav1.ListOptions{LabelSelector: "app.kubernetes.io/name=trimtab"}
	deployments, err := session.host.Client.AppsV1().Deployments("").List(ctx, ofChart)
	if err != nil {
		return nil, err
	}
	leases, err := kube.FetchAll(ctx, job.Live(), kube.Leases())
	if err != nil {
		return nil, err
	}
	// A leader's Lease stays after its engine stops, so this also finds an installation that is not running.
	job.Alone = !slices.ContainsFunc(leases, func(lease *coordinationv1.Lease) bool {
		return lease.Namespace != session.store.Namespace && isOwnLease(lease.Name)
	})
	for _, d := range deployments.Items {
		if d.Namespace == session.store.Namespace {
			own = append(own, d)
		} else {
			job.Alone = false
		}
	}
	for _, e := range session.engines {
		instance := e.Settings[app.InstanceSetting]
		fromChart := slices.ContainsFunc(own, func(d appsv1.Deployment) bool { return d.Name == instance })
		if !job.DryRun && !fromChart {
			return nil, fmt.Errorf("the engine %q runs in namespace %s and is not the chart's, so nothing was changed; "+
				"stop it, and run this again", instance, session.store.Namespace)
		}
	}
	return own, nil
}

func isOwnLease(name string) bool {
	prefixes := []string{kube.LeaderPrefix, kube.ControllerPrefix, "trimtab-replica-", "trimtab-reserved-"}
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

func stopEngines(ctx context.Context, job *uninstall.Job, moduleStore store.Store, own []appsv1.Deployment, timeout time.Duration) error {
	for _, d := range own {
		if *d.Spec.Replicas > 0 {
			job.Take(decision.About("apps/v1", "Deployment", &d, ""), fmt.Sprintf("scale it to zero, from %d", *d.Spec.Replicas), func() error {
				_, err := moduleStore.Client.AppsV1().Deployments(d.Namespace).Patch(ctx, d.Name,
					types.MergePatchType, []byte(`{"spec":{"replicas":0}}`), metav1.PatchOptions{})
				return err
			})
		}
	}
	if job.DryRun {
		return nil
	}
	err := wait.PollUntilContextTimeout(ctx, 250*time.Millisecond, timeout, true, func(ctx context.Context) (bool, error) {
		live, err := moduleStore.Engines(ctx, time.Now())
		return err == nil && live == nil, nil
	})
	if err != nil {
		return errors.New("an engine still runs, and would put everything back; " +
			"run this again once it has stopped, since until then its webhooks refuse requests")
	}
	return nil
}

// deleteOwnObjects deletes the Leases and the canaries.
func deleteOwnObjects(ctx context.Context, job *uninstall.Job) error {
	own := job.Host.Namespace
	return errors.Join(
		uninstall.Delete(ctx, job, "Service", kube.Services().In(own).Labelled(kube.ProbeSelector)),
		uninstall.Delete(ctx, job, "ResourceQuota", kube.ResourceQuotas().In(own).Labelled(kube.ProbeSelector)),
		uninstall.Delete(ctx, job, "ConfigMap", kube.ConfigMaps().In(own).Labelled(kube.ProbeSelector)),
		uninstall.DeleteIf(ctx, job, "Lease", kube.Leases().In(own), isOwnLease),
	)
}

func printUninstall(cmd *cobra.Command, job *uninstall.Job) {
	titles := []string{"DONE", "STAYS", "FAILED"}
	if job.DryRun {
		titles[0] = "WOULD DO"
	}
	for i, steps := range [][]uninstall.Step{job.Report.Taken, job.Report.Left, job.Report.Failed} {
		if len(steps) == 0 {
			continue
		}
		slices.SortFunc(steps, func(a, b uninstall.Step) int {
			return cmp.Or(bySubject(a.Object, b.Object), strings.Compare(a.What, b.What))
		})
		t := newTable(cmd, "OBJECT", titles[i])
		for _, step := range steps {
			t.row(step.Object.String(), step.What)
		}
		t.flush()
		cmd.Println()
	}
	cmd.Printf("%d to take back, %d staying, %d failed\n", len(job.Report.Taken), len(job.Report.Left), len(job.Report.Failed))
	cmd.Println("Any stock controller that the engine replaced must be switched on again.")
}
