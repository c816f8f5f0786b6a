package cli

import (
	"errors"
	"fmt"
	"log/slog"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/spf13/pflag"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	"k8s.io/utils/clock"

	"github.com/trimtab/trimtab/engine/internal/installation"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

// namespace is the value of --namespace. The kubeconfig's namespace is ignored,
// because modules are always in the engine's namespace.
type namespace string

func namespaceFlag(flags *pflag.FlagSet, name, shorthand string) *namespace {
	ns := namespace(installation.DefaultNamespace)
	flags.VarP(&ns, name, shorthand, "the engine's namespace, where its modules are")
	return &ns
}

func (n *namespace) String() string { return string(*n) }
func (n *namespace) Type() string   { return "string" }

func (n *namespace) Set(value string) error {
	*n = namespace(value)
	if validation.IsDNS1123Label(value) != nil {
		return errors.New("not a namespace's name")
	}
	return nil
}

// cluster is kubectl's flags for reaching an API server.
type cluster struct {
	namespace *namespace
	rules     *clientcmd.ClientConfigLoadingRules
	overrides clientcmd.ConfigOverrides
}

func clusterFlags(flags *pflag.FlagSet) *cluster { return clusterFlagsAs(flags, "namespace", "n") }

// clusterFlagsAs is clusterFlags with another name for the flag that gives the engine's namespace.
func clusterFlagsAs(flags *pflag.FlagSet, name, shorthand string) *cluster {
	c := &cluster{namespace: namespaceFlag(flags, name, shorthand), rules: clientcmd.NewDefaultClientConfigLoadingRules()}
	flags.StringVar(&c.rules.ExplicitPath, "kubeconfig", "", "the kubeconfig `file`; kubectl's other connection flags work too")
	names := clientcmd.RecommendedConfigOverrideFlags("")
	names.ContextOverrideFlags.Namespace.LongName = ""
	kubectl := pflag.NewFlagSet("kubectl", pflag.ContinueOnError)
	clientcmd.BindOverrideFlags(&c.overrides, kubectl, names)
	kubectl.VisitAll(func(flag *pflag.Flag) { flag.Hidden = flag.Name != "context" })
	flags.AddFlagSet(kubectl)
	return c
}

func (c *cluster) clientConfig() clientcmd.ClientConfig {
	return clientcmd.NewNonInteractiveDeferredLoadingClientConfig(c.rules, &c.overrides)
}

func (c *cluster) store() (store.Store, error) {
	client, err := c.client()
	return store.Store{Client: client, Namespace: c.namespace.String()}, err
}

func (c *cluster) config() (*rest.Config, error) {
	config, err := c.clientConfig().ClientConfig()
	if clientcmd.IsEmptyConfig(err) {
		return nil, errors.New("no cluster to talk to; give --kubeconfig, set KUBECONFIG, or run in a pod")
	}
	if err != nil {
		return nil, fmt.Errorf("read the kubeconfig: %w", err)
	}
	config.UserAgent = "trimtab/" + buildVersion()
	config.QPS, config.Burst = defaultQPS, defaultBurst
	return config, nil
}

func (c *cluster) client() (kubernetes.Interface, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	return kube.NewClient(config)
}

// host returns a Host that neither logs nor serves metrics. The caller closes it.
func (c *cluster) host() (*kube.Host, error) {
	config, err := c.config()
	if err != nil {
		return nil, err
	}
	config.WarningHandlerWithContext = rest.NoWarnings{}
	return kube.NewHost(kube.Config{
		REST:      config,
		Log:       slog.New(slog.DiscardHandler),
		Clock:     clock.RealClock{},
		Metrics:   prometheus.NewRegistry(),
		Namespace: c.namespace.String(),
	})
}
