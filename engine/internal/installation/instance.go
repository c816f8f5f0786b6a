// Package installation finds the engines in a cluster, whether they run or not, and removes what they leave behind.
package installation

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/spf13/pflag"
	appsv1 "k8s.io/api/apps/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

const (
	// DefaultNamespace is the default of --namespace.
	DefaultNamespace = "trimtab"

	chartLabel, chartName = "app.kubernetes.io/name", "trimtab"
)

// Deployed is an engine as its Deployment describes it. Settings from the environment or a file are not seen.
type Deployed struct {
	Deployment *appsv1.Deployment
	// Home is the engine's namespace. A sidecar's Deployment is in another.
	Home string
	// Instance is empty if the arguments do not name it.
	Instance              string
	Controllers, Replaced []string
}

// FromChart reports whether the Deployment is the chart's, and so holds nothing but the engine and its driver.
func (d Deployed) FromChart() bool { return d.Deployment.Labels[chartLabel] == chartName }

// ServiceAccount is the name of the engine's account, which is in the Deployment's namespace.
func (d Deployed) ServiceAccount() string {
	return cmp.Or(d.Deployment.Spec.Template.Spec.ServiceAccountName, "default")
}

// FindDeployed returns the chart's Deployments, and any other that gives the command run to an image with trimtab in its name.
func FindDeployed(ctx context.Context, live kube.Live) (all []Deployed, _ error) {
	deployments := kube.Trimmed[appsv1.Deployment](appsv1.SchemeGroupVersion.WithResource("deployments"), kube.Namespaced)
	err := kube.Each(ctx, live, deployments, func(deployment *appsv1.Deployment) error {
		for _, container := range deployment.Spec.Template.Spec.Containers {
			isOurs := deployment.Labels[chartLabel] == chartName || strings.Contains(container.Image, chartName)
			if isOurs && len(container.Args) > 0 && container.Args[0] == "run" {
				all = append(all, describe(deployment, container.Args[1:]))
				break
			}
		}
		return nil
	})
	return all, err
}

func describe(deployment *appsv1.Deployment, args []string) Deployed {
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
	return Deployed{
		Deployment:  deployment,
		Home:        *home,
		Instance:    options.Instance(),
		Controllers: options.Enabled(),
		Replaced:    options.Replaced(),
	}
}

// Running is the live replicas of one instance.
type Running struct {
	Home, Instance string
	Replicas       []store.Engine
}

// Serves reports whether a replica serves a point of the controller.
func (r Running) Serves(c controller.Descriptor) bool {
	return slices.ContainsFunc(r.Replicas, func(e store.Engine) bool {
		return slices.ContainsFunc(c.Points, func(p controller.PointInfo) bool { return slices.Contains(e.Points, p.Name) })
	})
}

// FindRunning returns the instances that have a live replica in a namespace. An empty name means all namespaces.
func FindRunning(ctx context.Context, client kubernetes.Interface, namespace string, now time.Time) (all []Running, _ error) {
	replicas, err := store.Store{Client: client, Namespace: namespace}.Engines(ctx, now)
	if err != nil {
		return nil, fmt.Errorf("list the replicas' Leases: %w", err)
	}
	for _, replica := range replicas {
		instance := replica.Settings[app.InstanceSetting]
		i := slices.IndexFunc(all, func(r Running) bool { return r.Home == replica.Namespace && r.Instance == instance })
		if i < 0 {
			i = len(all)
			all = append(all, Running{Home: replica.Namespace, Instance: instance})
		}
		all[i].Replicas = append(all[i].Replicas, replica)
	}
	return all, nil
}
