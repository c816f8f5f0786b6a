package cli

import (
	"errors"
	"fmt"
	"io"
	"log/slog"
	"slices"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/cobra"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/controllers/cronjob"
	"github.com/trimtab/trimtab/engine/internal/controllers/endpoints"
	"github.com/trimtab/trimtab/engine/internal/controllers/eviction"
	"github.com/trimtab/trimtab/engine/internal/controllers/garbage"
	"github.com/trimtab/trimtab/engine/internal/controllers/ipam"
	namespaces "github.com/trimtab/trimtab/engine/internal/controllers/namespace"
	"github.com/trimtab/trimtab/engine/internal/controllers/quota"
	"github.com/trimtab/trimtab/engine/internal/controllers/storage"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/suggest"
	"github.com/trimtab/trimtab/engine/internal/truncate"
)

const defaultQPS, defaultBurst = 50, 100

// runOptions are the flags of engine run.
type runOptions struct {
	flags   *pflag.FlagSet
	cluster *cluster
	limits  *limits

	controllers, replace []string
	instance             string
	election             kube.Election
	qps                  float32
	burst                int
	holdAfterUnload      time.Duration

	metricsAddress, metricsPath string
	profiling                   bool
	verbosity                   int
	logFormat, decisionLog      string

	// provisioners are those of the running engines, in a review.
	provisioners []string

	webhook          admission.Options
	storage          *storage.Options
	quota            quota.Options
	eviction         *eviction.Options
	services         *ipam.ServiceOptions
	nodes            ipam.NodeOptions
	nodeFlags        nodeFlags
	endpoints        endpoints.Options
	cronJobs         cronjob.Options
	garbage          garbage.Options
	namespace        namespaces.Options
	ephemeralWorkers int
	collectGarbage   bool
}

func runCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "run",
		Short: "Run the controllers, and serve the modules in the engine's namespace",
		Example: `  # Provision classes whose provisioner is trimtab.dev/hostpath.
  engine run --hostpath-root /var/lib/trimtab

  # Enforce PolicyQuotas, from a pod behind the Service trimtab.
  engine run --webhook-service trimtab

  # Stand in for a driver's csi-provisioner sidecar.
  engine run --replace storage --csi-address /csi/csi.sock`,
		Args: cobra.NoArgs,
	}
	o := runFlags(cmd.Flags())
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		if err := o.complete(); err != nil {
			return err
		}
		return serve(cmd.Context(), o, o.logger(cmd.ErrOrStderr()), prometheus.NewRegistry(), cmd.OutOrStdout())
	}
	return cmd
}

func runFlags(flags *pflag.FlagSet) *runOptions {
	flags.SortFlags = false
	flags.SetNormalizeFunc(sidecarNames)
	o := &runOptions{flags: flags, cluster: clusterFlags(flags)}
	flags.StringSliceVar(&o.controllers, "controllers", nil, "the controllers to run, of: "+strings.Join(controllerNames(), ", ")+" (default eviction, endpoints and cronjob unless in a sidecar, storage if it has a backend, and quota and service-ip if the webhooks can be reached)")
	flags.StringSliceVar(&o.replace, "replace", nil, "the controllers whose stock counterpart is off, so that the engine does its whole job")
	flags.StringVar(&o.instance, "instance", "", "the name of this deployment, whose replicas share a leader (default the first CSI driver's name and --node-name, as far as there are any, else default)")
	flags.BoolVar(&o.election.Enabled, "leader-elect", true, "let only one replica of the instance act")
	flags.DurationVar(&o.election.LeaseDuration, "leader-elect-lease-duration", 15*time.Second, "how long the others wait for a silent leader")
	flags.DurationVar(&o.election.RenewDeadline, "leader-elect-renew-deadline", 10*time.Second, "how long the leader tries to renew its Lease before it exits")
	flags.DurationVar(&o.election.RetryPeriod, "leader-elect-retry-period", 2*time.Second, "the time between tries at the Lease")
	flags.StringVar(&o.election.Namespace, "leader-elect-resource-namespace", "", "where the leader's Lease is (default --namespace)")
	flags.Float32Var(&o.qps, "kube-api-qps", defaultQPS, "requests a second that the controllers may make")
	flags.IntVar(&o.burst, "kube-api-burst", defaultBurst, "requests that the controllers may make at once")
	flags.StringVar(&o.metricsAddress, "metrics-address", "", "the `address` at which to serve /metrics, /healthz and /readyz, such as :8080")
	flags.StringVar(&o.metricsPath, "metrics-path", "/metrics", "another path for the metrics")
	flags.BoolVar(&o.profiling, "enable-pprof", false, "also serve /debug/pprof/ there")
	flags.IntVarP(&o.verbosity, "v", "v", 0, "the log's verbosity; 4 shows routine retries, and 6 each request")
	flags.StringVar(&o.logFormat, "logging-format", "text", "text or json")
	flags.StringVar(&o.decisionLog, "decision-log", "", "a `file` to which each call to a module adds a line of JSON; - is standard output")
	flags.DurationVar(&o.holdAfterUnload, "hold-after-unload", 24*time.Hour, "how long a hold with no deadline stands once its module is deleted")
	o.limits = limitFlags(flags)
	flags.StringVar(&o.webhook.Address, "webhook-address", ":9443", "the `address` at which to serve admission webhooks")
	flags.StringVar(&o.webhook.Service, "webhook-service", "", "the Service in the engine's namespace whose port 443 leads there")
	flags.StringVar(&o.webhook.URL, "webhook-url", "", "in place of that, outside a cluster: the https URL at which the API server reaches the engine")
	flags.StringVar(&o.webhook.Owner, "webhook-owner", "", "a ClusterRole that owns the webhook configurations, so that they go with it")
	flags.StringVar(&o.webhook.FailurePolicy, "webhook-failure-policy", "Fail", "what becomes of a request that no replica judges: Fail or Ignore")
	flags.DurationVar(&o.quota.ReservationTTL, "quota-reservation-ttl", 15*time.Second, "how long a request that was admitted and never stored holds its quota")
	flags.IntVar(&o.quota.Workers, "concurrent-resource-quota-syncs", 5, "how many namespaces are counted at once")
	flags.DurationVar(&o.quota.Resync, "resource-quota-sync-period", 5*time.Minute, "how often every object is priced anew")
	o.eviction = evictionFlags(flags)
	o.services = auditFlags(flags)
	flags.BoolVar(&o.services.Repair, "repair", false, "make a missing IPAddress anew and delete a leaked one, after --audit-grace")
	o.nodeFlags.bind(flags, &o.nodes)
	flags.IntVar(&o.endpoints.Workers, "concurrent-service-endpoint-syncs", 5, "how many Services are published at once")
	flags.IntVar(&o.endpoints.EndpointsWorkers, "concurrent-endpoint-syncs", 5, "how many Endpoints objects are written at once")
	flags.DurationVar(&o.endpoints.BatchPeriod, "endpointslice-updates-batch-period", 0, "how long a pod's change waits for others to share a write of EndpointSlices")
	flags.DurationVar(&o.endpoints.EndpointsBatchPeriod, "endpoint-updates-batch-period", 0, "the same, for Endpoints objects")
	flags.IntVar(&o.endpoints.MaxPerSlice, "max-endpoints-per-slice", 100, "how many endpoints an EndpointSlice is given")
	flags.IntVar(&o.cronJobs.Workers, "concurrent-cron-job-syncs", 5, "how many CronJobs are worked on at once")
	flags.IntVar(&o.garbage.Workers, "concurrent-gc-syncs", 20, "how many objects are collected at once")
	flags.BoolVar(&o.collectGarbage, "enable-garbage-collector", true, "")
	flags.Lookup("enable-garbage-collector").Hidden = true
	flags.IntVar(&o.ephemeralWorkers, "concurrent-ephemeralvolume-syncs", 5, "how many pods are given their ephemeral claims at once")
	flags.DurationVar(&o.namespace.Resync, "namespace-sync-period", 5*time.Minute, "how often a deleted namespace that is not yet gone is looked at anew; 0 is never")
	flags.IntVar(&o.namespace.Workers, "concurrent-namespace-syncs", 10, "how many namespaces are emptied at once")
	flags.DurationVar(&o.namespace.OrderTimeout, "namespace-order-timeout", time.Hour, "how long the resources that a module puts first may keep the rest of a deleted namespace waiting")
	o.storage = storageFlags(flags)
	return o
}

// evictionFlags have kube-controller-manager's names and defaults, but for the last two.
func evictionFlags(flags *pflag.FlagSet) *eviction.Options {
	o := &eviction.Options{}
	flags.Float64Var(&o.Rate, "node-eviction-rate", 0.1, "nodes a second whose pods may go, in a healthy zone")
	flags.Float64Var(&o.SecondaryRate, "secondary-node-eviction-rate", 0.01, "the same, in a large zone that is unhealthy")
	flags.Int64Var(&o.LargeZone, "large-cluster-size-threshold", 50, "a zone with more nodes than this is large; a small unhealthy one stops")
	flags.Float64Var(&o.UnhealthyShare, "unhealthy-zone-threshold", 0.55, "the share of unready nodes, at least three, that makes a zone unhealthy")
	flags.DurationVar(&o.MonitorPeriod, "node-monitor-period", 5*time.Second, "how often nodes' health is looked at")
	flags.DurationVar(&o.MonitorGrace, "node-monitor-grace-period", 50*time.Second, "how long a node may be silent")
	flags.DurationVar(&o.StartupGrace, "node-startup-grace-period", time.Minute, "how long a new node may take to report")
	flags.StringSliceVar(&o.AskAhead, "eviction-taints", nil, "beside stock: more `key[=value]` taints, besides not-ready and unreachable, that modules may put off")
	flags.DurationVar(&o.Backstop, "eviction-backstop", time.Hour, "how long a disruption budget may hold a pod past its deadline")
	return o
}

// complete checks the options, and fills in those that depend on others.
func (o *runOptions) complete() error {
	for _, name := range slices.Concat(o.controllers, o.replace) {
		if !slices.Contains(controllerNames(), name) {
			return fmt.Errorf("--controllers and --replace know no controller %q; %s", name, suggest.Hint(name, controllerNames()))
		}
	}
	if o.controllers == nil {
		// Sidecars and a node's own engine are many, and two must not both keep tolerations or slices.
		if len(o.storage.CSIAddresses) == 0 && o.storage.NodeName == "" {
			o.controllers = []string{evictionName, endpointsName, cronJobName}
		}
		if o.storage.HasBackend() {
			o.controllers = append(o.controllers, storageName)
		}
		if o.webhook.Reachable() {
			o.controllers = append(o.controllers, quotaName, serviceIPName)
		}
	}
	o.controllers = append(o.controllers, o.replace...)
	o.spreadReplace()
	o.garbage.HoldAfterUnload, o.namespace.HoldAfterUnload = o.holdAfterUnload, o.holdAfterUnload
	for _, c := range allControllers() {
		if !c.beside && slices.Contains(o.controllers, c.name) && !o.replaces(c.name) {
			return fmt.Errorf("%[1]s runs only in the stock controller's place; switch that off, and give --replace=%[1]s", c.name)
		}
	}
	switch {
	case slices.Contains(o.controllers, quotaName) && !o.quota.Replace && !o.webhook.Reachable():
		return errors.New("the quota controller enforces PolicyQuotas by webhook; give --webhook-service, or outside a cluster --webhook-url")
	case o.instance != "" && validation.IsDNS1123Subdomain(o.instance) != nil:
		return fmt.Errorf("--instance %q goes into a Lease's name, so it takes only lower-case letters, digits, dots and dashes", o.instance)
	case !o.collectGarbage && o.replaces("garbage"):
		return errors.New("--enable-garbage-collector is false, so nothing is to be collected; drop the flag, or take garbage out of --replace")
	case o.holdAfterUnload < 0:
		return errors.New("--hold-after-unload must not be negative")
	case o.qps <= 0 || o.burst < 1:
		return errors.New("--kube-api-qps and --kube-api-burst must be positive")
	case o.logFormat != "text" && o.logFormat != "json":
		return fmt.Errorf("--logging-format is %q; want text or json", o.logFormat)
	case !strings.HasPrefix(o.metricsPath, "/"):
		return fmt.Errorf("--metrics-path %q must begin with /", o.metricsPath)
	}
	return errors.Join(o.election.Validate(), o.webhook.Validate(), o.completeNodeFlags())
}

func (o *runOptions) replaces(name string) bool { return slices.Contains(o.replace, name) }

func (o *runOptions) spreadReplace() {
	o.storage.Replace, o.quota.Replace, o.eviction.Replace = o.replaces(storageName), o.replaces(quotaName), o.replaces(evictionName)
	o.services.Replace, o.endpoints.Replace = o.replaces(serviceIPName), o.replaces(endpointsName)
	o.cronJobs.Replace = o.replaces(cronJobName)
}

// logger has klog's levels, in which -v=4 is slog's debug.
func (o *runOptions) logger(w io.Writer) *slog.Logger {
	options := &slog.HandlerOptions{Level: slog.Level(-o.verbosity), ReplaceAttr: truncate.LogAttr}
	if o.logFormat == "json" {
		return slog.New(slog.NewJSONHandler(w, options))
	}
	return slog.New(slog.NewTextHandler(w, options))
}
