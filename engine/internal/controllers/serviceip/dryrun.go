package serviceip

import (
	"cmp"
	"context"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/labels"
	networkinglisters "k8s.io/client-go/listers/networking/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/decision/points"
	"github.com/trimtab/trimtab/engine/internal/dryrun"
)

// preview asks what each Service would get if it were made today, with
// nothing requested: its addresses, or else its node ports.
func preview(ctx context.Context, r *dryrun.Walk, options Options, ports bool) (err error) {
	if !r.Wants("services") {
		return nil
	}
	c := &Controller{
		options:   options,
		allocator: newAllocator(),
		ipPoint:   decision.Serve(r.Set, points.ServiceIP()),
		portPoint: decision.Serve(r.Set, points.ServiceNodePort()),
	}
	if c.nodePorts, err = ParseNodePorts(options.NodePortRange); err != nil {
		return err
	}
	if c.namespaces, err = r.Namespaces(ctx); err != nil {
		return err
	}
	if !ports {
		if err := c.allocator.read(ctx, r); err != nil {
			return err
		}
	}
	services := r.Host.Client.CoreV1().Services(r.Namespace())
	return dryrun.Ask(ctx, r, "services", services.List, func(ctx context.Context, s *corev1.Service) error {
		if isExempt(s, r.Host.Namespace) {
			return nil
		}
		namespace, err := c.namespaces.Get(ctx, s.Namespace)
		if err != nil {
			return err
		}
		requests := portRequests(s, nil)
		if !ports {
			requests = addressRequests(s, nil, c.allocator.families())
		}
		for _, request := range requests {
			request.held = request.requested
			request.requested = nil
			if _, err := c.decide(ctx, s, namespace, request); dryrun.Tolerate(err) != nil {
				return err
			}
		}
		return nil
	})
}

func (a *allocator) read(ctx context.Context, r *dryrun.Walk) error {
	cidrs, err := dryrun.Fill(ctx, r, "servicecidrs", r.Host.Client.NetworkingV1().ServiceCIDRs().List)
	if err != nil {
		return err
	}
	all, _ := networkinglisters.NewServiceCIDRLister(cidrs).List(labels.Everything()) // a lister's List does not fail
	a.setNetworks(networksOf(all))
	addresses, err := dryrun.Fill(ctx, r, "ipaddresses", r.Host.Client.NetworkingV1().IPAddresses().List)
	for _, name := range addresses.ListKeys() {
		if s, ok := addressSlot(name); ok {
			a.setAddress(s, addressExists)
		}
	}
	return err
}

func (r rule) outcome(request allocationRequest) decision.Outcome {
	outcome := decision.Outcome{}
	if has := cmp.Or(request.requested, request.held); has != nil {
		outcome[has.String()] = "not allowed"
		if r.allows(has.number) {
			outcome[has.String()] = "allowed"
		}
	}
	if request.requested != nil {
		return outcome
	}
	if !r.binding {
		outcome["ranges"] = "the API server's"
		return outcome
	}

	outcome["ranges"] = pool.Describe(r.choices, request.family)
	outcome["whenFull"] = "deny"
	if r.fallBackWhenFull {
		outcome["whenFull"] = "default"
	}
	var excluded []string
	for _, s := range r.exclude {
		excluded = append(excluded, s.First.Text(request.family)+"-"+s.Last.Text(request.family))
	}
	if excluded != nil {
		outcome["exclude"] = strings.Join(slices.Compact(excluded), ", ")
	}
	return outcome
}
