package ipam

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/controllers/ipam/pool"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

// rule is the modules' checked answer about one need.
type rule struct {
	// binding is false if the modules leave it to the API server.
	binding bool
	choices []pool.Choice
	exclude pool.Spans
	// allowed is what is ready and not excluded.
	allowed pool.Spans
	// lenient leaves it to the API server when the choices are full.
	lenient bool
	denial  string
	// text names the choices for people.
	text string
	by   []decision.Contributor
	// skipped means that a module failed, and was passed over.
	skipped bool
}

// ruleFor is the guard of both Service points.
func (g allocatableRanges) ruleFor(a *sdk.ServiceIPAnswer) (r rule, err error) {
	if r.choices, err = pool.ParseChoices(a.Ranges, g.family, true, g.all, g.name); err != nil {
		return r, err
	}
	var holes []pool.Span
	for _, text := range a.Exclude {
		hole, family, err := pool.ParseSpan(text, false)
		if err == nil && (family == pool.Ports) != (g.family == pool.Ports) {
			err = fmt.Errorf("it is no range for %s", g.family)
		}
		if err != nil {
			return r, fmt.Errorf("exclude %q: %w", text, err)
		} else if family == g.family {
			holes = append(holes, hole)
		}
	}
	if a.WhenFull != nil && *a.WhenFull != "deny" && *a.WhenFull != "default" {
		return r, fmt.Errorf("whenFull is %q; want deny or default", *a.WhenFull)
	}
	r.exclude, r.lenient = pool.Union(holes...), a.WhenFull != nil && *a.WhenFull == "default"
	r.allowed, r.binding = g.ready.Without(r.exclude), true
	// An empty list allows nothing; one with only the other family's says nothing.
	if r.choices == nil && (a.Ranges == nil || len(a.Ranges) > 0) {
		r.choices, r.binding = g.stockChoices(), holes != nil
	}
	var texts []string
	for _, c := range r.choices {
		texts = append(texts, c.First.Text(g.family)+"-"+c.Last.Text(g.family))
	}
	r.text = "[" + strings.Join(texts, ", ") + "]"
	return r, nil
}

// stockChoices keeps off the start of each range while it can, as the API server
// does, since users pick their fixed addresses and ports there.
func (g allocatableRanges) stockChoices() (choices []pool.Choice) {
	for _, s := range g.ready {
		band := math.Min(math.Max(16, math.Ceil(s.Size()/16)), 256)
		if g.family == pool.Ports {
			band = math.Min(math.Max(16, math.Floor(s.Size()/32)), 128)
		}
		if s.Size() > band {
			choices = append(choices, pool.Choice{Span: s.After(uint64(band)), Pick: pool.Random})
		}
	}
	for _, s := range g.ready {
		choices = append(choices, pool.Choice{Span: s, Pick: pool.Random})
	}
	return choices
}

// allows is for a number that is given. Whether it is free, the API server says.
func (r rule) allows(n pool.Number) bool {
	return !r.binding || (!r.exclude.Has(n) && slices.ContainsFunc(r.choices, func(c pool.Choice) bool { return c.Has(n) }))
}

func (r rule) refusal(s slot) string {
	if r.exclude.Has(s.number) {
		return fmt.Sprintf("%s is excluded%s", s, decision.DescribeContributors(r.by))
	}
	return fmt.Sprintf("%s is outside %s%s", s, r.text, decision.DescribeContributors(r.by))
}

func (c *Services) allocatableRanges(family pool.Family) allocatableRanges {
	if family != pool.Ports {
		return c.allocator.allocatableRanges(family)
	}
	return allocatableRanges{family: family, all: pool.Spans{c.nodePorts}, ready: pool.Spans{c.nodePorts}, name: "--service-node-port-range " + c.options.NodePortRange}
}

// decide is observe, decide and check for one need. The webhook and the audit share it.
func (c *Services) decide(ctx context.Context, s *corev1.Service, namespace *corev1.Namespace, n allocationRequest) (rule, error) {
	service := sdk.Service{Meta: view.Meta(s), Type: string(s.Spec.Type)}
	g := c.allocatableRanges(n.family)
	var decided decision.Decision[sdk.ServiceIPAnswer]
	var err error
	guard := func(a *sdk.ServiceIPAnswer) error {
		_, err := g.ruleFor(a)
		return err
	}
	effect := func(a *sdk.ServiceIPAnswer) decision.Outcome {
		r, _ := g.ruleFor(a) // the guard has passed it
		return r.outcome(n)
	}
	if n.family == pool.Ports {
		in := &sdk.ServiceNodePortInput{Service: service, Namespace: view.Meta(namespace), Port: n.port}
		if n.requested != nil {
			in.Requested = new(int64(n.requested.number.Port()))
		}
		var ports decision.Decision[sdk.ServiceNodePortAnswer]
		ports, err = c.portPoint.Decide(ctx, decision.Question[sdk.ServiceNodePortInput, sdk.ServiceNodePortAnswer]{
			Subject: decision.About("v1", "Service", s, fmt.Sprintf("port %d/%s", n.port.Port, n.port.Protocol)), Input: in,
			Guard:  func(a *sdk.ServiceNodePortAnswer) error { return guard((*sdk.ServiceIPAnswer)(a)) },
			Effect: func(a *sdk.ServiceNodePortAnswer) decision.Outcome { return effect((*sdk.ServiceIPAnswer)(a)) },
		})
		decided = decision.Decision[sdk.ServiceIPAnswer]{Answer: sdk.ServiceIPAnswer(ports.Answer), Denial: ports.Denial, By: ports.By, Skipped: ports.Skipped}
	} else {
		in := &sdk.ServiceIPInput{Service: service, Namespace: view.Meta(namespace), Family: string(n.family), ServiceCIDRs: g.cidrs}
		if n.requested != nil {
			in.Requested = new(n.requested.String())
		}
		decided, err = c.ipPoint.Decide(ctx, decision.Question[sdk.ServiceIPInput, sdk.ServiceIPAnswer]{
			Subject: decision.About("v1", "Service", s, string(n.family)), Input: in, Guard: guard, Effect: effect,
		})
	}
	if err != nil {
		return rule{}, err
	}
	r, err := g.ruleFor(&decided.Answer)
	r.denial, r.by, r.skipped = decided.Denial, decided.By, decided.Skipped
	return r, err
}
