package cli

import (
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
	"github.com/trimtab/trimtab/engine/internal/modules/store"
)

// warnOfAbandonedWebhooks names each webhook configuration whose engine is not running. It looks at every
// installation, since the user may not know a namespace that has been deleted. It skips what the user may not read.
func warnOfAbandonedWebhooks(cmd *cobra.Command, moduleStore store.Store) {
	configurations, _ := admission.Registered(cmd.Context(), moduleStore.Client)
	for _, c := range configurations {
		home := store.Store{Client: moduleStore.Client, Namespace: c.Namespace}
		engines, err := home.Engines(cmd.Context(), time.Now())
		answers := func(e store.Engine) bool { return e.Settings[app.InstanceSetting] == c.Instance }
		if err != nil || slices.ContainsFunc(engines, answers) {
			continue
		}
		effect := "admits the requests that it covers unchecked"
		if c.Refuses {
			effect = "refuses the requests that it covers"
		}
		cmd.PrintErrf("warning: %s %s %s, because instance %s is not running in namespace %s; start it, or run: kubectl delete %s %s\n",
			c.Kind, c.Name, effect, c.Instance, c.Namespace, strings.ToLower(c.Kind), c.Name)
	}
}
