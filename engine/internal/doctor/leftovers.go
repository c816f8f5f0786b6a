package doctor

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	coordinationv1 "k8s.io/api/coordination/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
	"github.com/trimtab/trimtab/engine/internal/installation"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/uninstall"
)

// instanceID names an instance in the cluster.
type instanceID struct{ home, name string }

// checkLeftovers finds the objects of instances that neither run nor are deployed. It looks in all namespaces,
// since the operator may not know one that has been deleted.
func (e *checker) checkLeftovers(ctx context.Context) (findings []Finding, _ error) {
	left, err := e.objectsOfDeadInstances(ctx)
	if err != nil {
		return nil, err
	}
	dead := slices.SortedFunc(maps.Keys(left), func(a, b instanceID) int { return strings.Compare(a.home+"/"+a.name, b.home+"/"+b.name) })
	for _, id := range dead {
		fix, err := e.uninstallCommand(ctx, id)
		if err != nil {
			return findings, err
		}
		findings = append(findings, problem(fix, "instance %s of namespace %s has no live replica and no workload, and %s",
			id.name, id.home, strings.Join(left[id], "; ")))
	}

	// Tolerations and finalizers outlast the deletion of the engine's namespace, with its Leases.
	home := e.host.Namespace
	if !e.hasEngine(home) && !slices.ContainsFunc(dead, func(id instanceID) bool { return id.home == home }) {
		found, err := e.changesOfRemovedEngine(ctx)
		if err != nil {
			return findings, err
		}
		findings = append(findings, found...)
	}
	if findings == nil {
		findings = append(findings, ok("no instance that is gone has left a webhook or a Lease; "+
			"for the changes of one whose namespace was deleted, give that with --namespace"))
	}
	return findings, nil
}

// objectsOfDeadInstances describes the webhook configurations and the leaders' Leases of each instance that is gone.
func (e *checker) objectsOfDeadInstances(ctx context.Context) (map[instanceID][]string, error) {
	left := map[instanceID][]string{}
	configurations, err := admission.Registered(ctx, e.host.Live)
	if err != nil {
		return nil, err
	}
	for _, c := range configurations {
		id := instanceID{c.Namespace, c.Instance}
		switch {
		case e.exists(id):
		case c.SelfTest:
			left[id] = append(left[id], "its self-test's "+c.Kind+" stays")
		default:
			left[id] = append(left[id], c.Effect())
		}
	}

	err = kube.Each(ctx, e.host.Live, kube.Leases(), func(lease *coordinationv1.Lease) error {
		instance, isLeaders := strings.CutPrefix(lease.Name, kube.LeaderPrefix)
		id := instanceID{lease.Namespace, instance}
		// With --leader-elect-resource-namespace, the Lease is not in its engine's namespace.
		runsElsewhere := !e.hasEngine(id.home) && slices.ContainsFunc(e.running, func(r installation.Running) bool {
			return r.Instance == instance && ptr.Deref(lease.Spec.HolderIdentity, "") != ""
		})
		if isLeaders && !e.exists(id) && !runsElsewhere {
			left[id] = append(left[id], "Lease "+lease.Name+" stays")
		}
		return nil
	})
	return left, err
}

// exists reports whether an instance runs or may be deployed. A workload that is not ready, and does not name its instance, may be any.
func (e *checker) exists(id instanceID) bool {
	mayBeIt := func(d installation.Deployed) bool {
		return d.Instance == id.name || (d.Instance == "" && d.Ready == 0)
	}
	return e.isRunning(id.home, id.name) || slices.ContainsFunc(e.deployedIn(id.home), mayBeIt)
}

// uninstallCommand returns the command that removes what an instance has left. An empty name stands for all of a namespace's.
func (e *checker) uninstallCommand(ctx context.Context, id instanceID) (string, error) {
	command := "engine uninstall -n " + id.home
	if e.hasEngine(id.home) {
		return command + " --only " + id.name, nil
	}
	_, err := e.host.Client.CoreV1().Namespaces().Get(ctx, id.home, metav1.GetOptions{})
	if apierrors.IsNotFound(err) {
		return fmt.Sprintf("kubectl create namespace %[1]s && %[2]s && kubectl delete namespace %[1]s", id.home, command), nil
	}
	return command, err
}

// changesOfRemovedEngine makes a dry run of engine uninstall.
func (e *checker) changesOfRemovedEngine(ctx context.Context) ([]Finding, error) {
	job := &uninstall.Job{Host: e.host, DryRun: true, Walk: dryrun.NewWalk(e.host.Live, nil, e.host.Clock, e.host.Namespace)}
	// The garbage controller takes nothing back, and would read every object in the cluster.
	controllers := slices.DeleteFunc(app.ControllerNames(), func(name string) bool { return name == "garbage" })
	if err := installation.Remove(ctx, job, installation.Removal{Controllers: controllers}); err != nil || len(job.Report.Taken) == 0 {
		return nil, err
	}
	fix, err := e.uninstallCommand(ctx, instanceID{home: e.host.Namespace})
	first := job.Report.Taken[0]
	return []Finding{problem(fix, "an engine that is gone has left changes on objects (%d), such as %s: %s",
		len(job.Report.Taken), first.Object, first.What)}, err
}
