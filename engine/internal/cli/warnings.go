package cli

import (
	"maps"
	"slices"
	"strings"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/installation"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

// warnOfAbandonedWebhooks names each webhook configuration whose engine is not running. It looks at every
// installation, since the user may not know a namespace that has been deleted. It skips what the user may not read.
func warnOfAbandonedWebhooks(cmd *cobra.Command, host *kube.Host) {
	configurations, _ := admission.Registered(cmd.Context(), host.Live)
	for _, c := range configurations {
		if c.SelfTest {
			continue
		}
		running, err := installation.FindRunning(cmd.Context(), host.Client, c.Namespace, host.Clock.Now())
		if err != nil || slices.ContainsFunc(running, func(r installation.Running) bool { return r.Instance == c.Instance }) {
			continue
		}
		cmd.PrintErrf("warning: %s, because instance %s is not running in namespace %s; start it, or run: kubectl delete %s %s\n",
			c.Effect(), c.Instance, c.Namespace, strings.ToLower(c.Kind), c.Name)
	}
}

// warnOfProblems prints what the running replicas have found wrong around them.
func warnOfProblems(cmd *cobra.Command, engines []store.Engine) {
	messages := sets.New[string]()
	for _, e := range engines {
		messages.Insert(e.WebhookProblem())
		messages.Insert(slices.Collect(maps.Values(e.StockProblems()))...)
	}
	for _, message := range sets.List(messages.Delete("")) {
		cmd.PrintErrf("warning: %s\n", message)
	}
}
