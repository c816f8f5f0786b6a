package installation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"strings"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	authorizationv1 "k8s.io/api/authorization/v1"
	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apiserver/pkg/authentication/serviceaccount"
	"k8s.io/apiserver/pkg/authentication/user"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const chartLabel, chartName = "app.kubernetes.io/name", "trimtab"

// Workload is a Deployment, a StatefulSet or a DaemonSet.
type Workload struct {
	metav1.ObjectMeta
	Kind     string
	Selector *metav1.LabelSelector
	Pod      corev1.PodSpec
	// Wanted and Ready count its pods.
	Wanted, Ready int32
	// Refusal is why the API server refuses a Deployment's new pods, or empty.
	Refusal string
}

func (w Workload) String() string { return w.Kind + " " + w.Namespace + "/" + w.Name }

// ServiceAccount is the name of its pods' account, which is in its namespace.
func (w Workload) ServiceAccount() string { return cmp.Or(w.Pod.ServiceAccountName, "default") }

// May reports whether its pods' account may make a request.
func (w Workload) May(ctx context.Context, client kubernetes.Interface, request authorizationv1.ResourceAttributes) (bool, error) {
	review := &authorizationv1.SubjectAccessReview{Spec: authorizationv1.SubjectAccessReviewSpec{
		User:               serviceaccount.MakeUsername(w.Namespace, w.ServiceAccount()),
		Groups:             append(serviceaccount.MakeGroupNames(w.Namespace), user.AllAuthenticated),
		ResourceAttributes: &request,
	}}
	review, err := client.AuthorizationV1().SubjectAccessReviews().Create(ctx, review, metav1.CreateOptions{})
	return err == nil && review.Status.Allowed, err
}

// Deployed is an engine as its workload describes it. Settings from the environment or a file are not seen.
type Deployed struct {
	Workload
	// Home is the engine's namespace. A sidecar's workload is in another.
	Home string
	// Instance is empty if the arguments do not name it.
	Instance              string
	Controllers, Replaced []string
	// Authorized means that its account has permissions which every engine needs, and which only an administrator can give.
	// Any tenant can create a workload that only looks like an engine.
	Authorized bool
}

// FromChart reports whether the workload is the chart's Deployment, and so holds nothing but the engine and its driver.
func (d Deployed) FromChart() bool {
	return d.Kind == "Deployment" && d.Labels[chartLabel] == chartName
}

// FindDeployed looks at the chart's Deployments, and at any workload that gives the command run to an image with trimtab in its name.
// The engines are those that are authorized, and those of the host's namespace that are in it. It returns the others as unproven.
func FindDeployed(ctx context.Context, host *kube.Host) (engines, unproven []Deployed, _ error) {
	err := eachWorkload(ctx, host.Live, func(w Workload) (err error) {
		d, isEngine := describe(w)
		if !isEngine {
			return nil
		}
		if d.Authorized, err = isAuthorized(ctx, host.Control, d); err != nil {
			return fmt.Errorf("check the account of %s: %w", d, err)
		}
		if d.Authorized || (d.Namespace == host.Namespace && d.Home == host.Namespace) {
			engines = append(engines, d)
		} else {
			unproven = append(unproven, d)
		}
		return nil
	})
	return engines, unproven, err
}

func isAuthorized(ctx context.Context, client kubernetes.Interface, d Deployed) (bool, error) {
	inCluster, err := d.May(ctx, client, authorizationv1.ResourceAttributes{Verb: "patch", Resource: "events"})
	if !inCluster {
		return false, err
	}
	return d.May(ctx, client, authorizationv1.ResourceAttributes{
		Namespace: d.Home, Verb: "update", Group: coordinationv1.GroupName, Resource: "leases",
	})
}

func eachWorkload(ctx context.Context, live kube.Live, visit func(Workload) error) error {
	apps := appsv1.SchemeGroupVersion
	deployments := kube.Trimmed[appsv1.Deployment](apps.WithResource("deployments"), kube.Namespaced)
	err := kube.Each(ctx, live, deployments, func(d *appsv1.Deployment) error {
		w := Workload{ObjectMeta: d.ObjectMeta, Kind: "Deployment", Selector: d.Spec.Selector, Pod: d.Spec.Template.Spec}
		w.Wanted, w.Ready = *d.Spec.Replicas, d.Status.ReadyReplicas
		for _, condition := range d.Status.Conditions {
			if condition.Type == appsv1.DeploymentReplicaFailure {
				w.Refusal = condition.Message
			}
		}
		return visit(w)
	})
	if err != nil {
		return err
	}

	statefulSets := kube.Trimmed[appsv1.StatefulSet](apps.WithResource("statefulsets"), kube.Namespaced)
	err = kube.Each(ctx, live, statefulSets, func(s *appsv1.StatefulSet) error {
		w := Workload{ObjectMeta: s.ObjectMeta, Kind: "StatefulSet", Selector: s.Spec.Selector, Pod: s.Spec.Template.Spec}
		w.Wanted, w.Ready = *s.Spec.Replicas, s.Status.ReadyReplicas
		return visit(w)
	})
	if err != nil {
		return err
	}

	daemonSets := kube.Trimmed[appsv1.DaemonSet](apps.WithResource("daemonsets"), kube.Namespaced)
	return kube.Each(ctx, live, daemonSets, func(d *appsv1.DaemonSet) error {
		w := Workload{ObjectMeta: d.ObjectMeta, Kind: "DaemonSet", Selector: d.Spec.Selector, Pod: d.Spec.Template.Spec}
		w.Wanted, w.Ready = d.Status.DesiredNumberScheduled, d.Status.NumberReady
		return visit(w)
	})
}

func describe(w Workload) (_ Deployed, isEngine bool) {
	for _, container := range w.Pod.Containers {
		isOurs := w.Labels[chartLabel] == chartName || strings.Contains(container.Image, chartName)
		if isOurs && len(container.Args) > 0 && container.Args[0] == "run" {
			return parseArguments(w, container.Args[1:]), true
		}
	}
	return Deployed{}, false
}

func parseArguments(w Workload, args []string) Deployed {
	flags := pflag.NewFlagSet("run", pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	home := flags.StringP("namespace", "n", DefaultNamespace, "")
	options := app.BindFlags(flags)
	// The engine may be of another version, which takes other values. Its own log says if it does not.
	_ = flags.ParseAll(args, func(flag *pflag.Flag, value string) error {
		_ = flags.Set(flag.Name, value)
		return nil
	})
	_ = options.Complete()
	return Deployed{Workload: w, Home: *home, Instance: options.Instance(), Controllers: options.Enabled(), Replaced: options.Replaced()}
}
