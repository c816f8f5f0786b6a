package cli

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"math"
	"net/http"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/client-go/rest"

	"github.com/trimtab/trimtab/engine/internal/controllers/serviceip"
)

func ipsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:     "ips",
		Short:   "Show how full each ServiceCIDR is, and what is wrong with addresses and node ports",
		Example: "  engine ips",
		Args:    cobra.NoArgs,
	}
	target := clusterFlags(cmd.Flags())
	audit := serviceip.BindAuditFlags(cmd.Flags())
	output := formatFlag(cmd, "")
	cmd.RunE = func(cmd *cobra.Command, _ []string) error {
		nodePorts, err := serviceip.ParseNodePorts(audit.NodePortRange)
		if err != nil {
			return err
		}
		client, err := target.client()
		if err != nil {
			return err
		}
		now, err := serverTime(cmd.Context(), target)
		if err != nil {
			return fmt.Errorf("read the API server's clock: %w", err)
		}
		report, err := serviceip.Survey(cmd.Context(), client, nodePorts, audit.Grace, now)
		if err != nil {
			return err
		}
		if *output != "" {
			return output.print(cmd.OutOrStdout(), report)
		}
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		for _, r := range report.Ranges {
			state := ""
			if !r.Ready {
				state = ", not ready"
			}
			_, _ = fmt.Fprintf(table, "%s %s\t%s\t%d of %.10g%s\n", r.Name, r.CIDR, bar(r.Used, r.Size), r.Used, r.Size, state)
			mostUsedFirst := func(a, b string) int { return cmp.Or(r.Namespaces[b]-r.Namespaces[a], cmp.Compare(a, b)) }
			for _, name := range slices.SortedFunc(maps.Keys(r.Namespaces), mostUsedFirst) {
				_, _ = fmt.Fprintf(table, "  %s\t%s\t%d\n", cmp.Or(name, "(no namespace)"), bar(r.Namespaces[name], r.Size), r.Namespaces[name])
			}
		}
		_, _ = fmt.Fprintf(table, "\nfindings: %d\n", len(report.Findings))
		for _, f := range report.Findings {
			_, _ = fmt.Fprintf(table, "  %s\t%s/%s\t%s\n", f.Type, f.Namespace, f.Service, f.Message)
		}
		return table.Flush()
	}
	return cmd
}

// serverTime reads the API server's clock from the Date header of a response.
func serverTime(ctx context.Context, target *cluster) (time.Time, error) {
	config, err := target.config()
	if err != nil {
		return time.Time{}, err
	}
	server, _, err := rest.DefaultServerUrlFor(config)
	if err != nil {
		return time.Time{}, err
	}
	client, err := rest.HTTPClientFor(config)
	if err != nil {
		return time.Time{}, err
	}
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, server.JoinPath("version").String(), nil)
	if err != nil {
		return time.Time{}, err
	}
	response, err := client.Do(request)
	if err != nil {
		return time.Time{}, err
	}
	_ = response.Body.Close()
	date, err := http.ParseTime(response.Header.Get("Date"))
	// A Date is cut to whole seconds, so the middle of its second is the best estimate.
	return date.Add(time.Second / 2), err
}

// bar draws how much of a range is used. It rounds up, so that one address is visible.
func bar(used int, size float64) string {
	const width = 30
	filled := min(int(math.Ceil(width*float64(used)/size)), width)
	return "[" + strings.Repeat("#", filled) + strings.Repeat(".", width-filled) + "]"
}
