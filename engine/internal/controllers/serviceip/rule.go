package serviceip

import (
	"context"
	"fmt"
	"math"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/sdk"
)

// rule is the modules' checked answer about one allocationRequest.
type rule struct {
	// binding is false if the modules leave the pick to the API server.
	binding bool
	choices []pool.Choice
	exclude pool.Spans
	// allowed is what is ready and not excluded.
	allowed pool.Spans
	// fallBackWhenFull is true if the API server may pick when the choices are full.
	fallBackWhenFull bool
	denial           string
	// text describes the choices in messages.
	text string
	by   []decision.Contributor
	// skipped means that a module failed and was skipped.
	skipped bool
}

// ruleFor turns an answer into a rule, or returns an error if it is not valid. It is the guard of both Service points.
func (ar allocatableRanges) ruleFor(a *sdk.ServiceIPAnswer) (r rule, err error) {
	if r.choices, err = pool.ParseChoices(a.Ranges, ar.family, pool.HostsOnly, ar.all, ar.name); err != nil {
		return r, err
	}
	var excluded []pool.Span
	for _, text := range a.Exclude {
		span, family, err := pool.ParseSpan(text, pool.WholeCIDR)
		if err == nil && (family == pool.Ports) != (ar.family == pool.Ports) {
			err = fmt.Errorf("it is no range for %s", ar.family)
		}
		if err != nil {
			return r, fmt.Errorf("exclude %q: %w", text, err)
		} else if family == ar.family {
			excluded = append(excluded, span)
		}
	}
	if a.WhenFull != nil && *a.WhenFull != "deny" && *a.WhenFull != "default" {
		return r, fmt.Errorf("whenFull is %q; want deny or default", *a.WhenFull)
	}

	r.exclude = pool.Union(excluded...)
	r.fallBackWhenFull = a.WhenFull != nil && *a.WhenFull == "default"
	r.allowed = ar.ready.Without(r.exclude)
	r.binding = true
	// An empty list of ranges allows nothing. A list with only the other family's ranges is the same as no list.
	if r.choices == nil && (a.Ranges == nil || len(a.Ranges) > 0) {
		r.choices = ar.stockChoices()
		r.binding = excluded != nil
	}
	var texts []string
	for _, c := range r.choices {
		texts = append(texts, c.First.Text(ar.family)+"-"+c.Last.Text(ar.family))
	}
	r.text = "[" + strings.Join(texts, ", ") + "]"
	return r, nil
}

// stockChoices returns the choices that the API server would use. They avoid the start of each
// range while there is room elsewhere, because users pick their fixed addresses and ports there.
func (ar allocatableRanges) stockChoices() (choices []pool.Choice) {
	for _, s := range ar.ready {
		staticBand := math.Min(math.Max(16, math.Ceil(s.Size()/16)), 256)
		if ar.family == pool.Ports {
			staticBand = math.Min(math.Max(16, math.Floor(s.Size()/32)), 128)
		}
		if s.Size() > staticBand {
			choices = append(choices, pool.Choice{Span: s.After(uint64(staticBand)), Pick: pool.Random})
		}
	}
	for _, s := range ar.ready {
		choices = append(choices, pool.Choice{Span: s, Pick: pool.Random})
	}
	return choices
}

// allows reports whether the rule permits a number. It does not check that the number is free; the API server does that.
func (r rule) allows(n pool.Number) bool {
	return !r.binding || (!r.exclude.Has(n) && slices.ContainsFunc(r.choices, func(c pool.Choice) bool { return c.Has(n) }))
}

func (r rule) refusal(s slot) string {
	if r.exclude.Has(s.number) {
		return fmt.Sprintf("%s is excluded%s", s, decision.DescribeContributors(r.by))
	}
	return fmt.Sprintf("%s is outside %s%s", s, r.text, decision.DescribeContributors(r.by))
}

func (c *Controller) allocatableRanges(family pool.Family) allocatableRanges {
	if family != pool.Ports {
		return c.allocator.allocatableRanges(family)
	}
	return allocatableRanges{
		family: family,
		all:    pool.Spans{c.nodePorts},
		ready:  pool.Spans{c.nodePorts},
		name:   "--service-node-port-range " + c.options.NodePortRange,
	}
}

// decide asks the modules about one request, and returns their rule. The webhook and the audit both use it.
func (c *Controller) decide(ctx context.Context, s *corev1.Service, namespace *corev1.Namespace, request allocationRequest) (rule, error) {
	service := sdk.Service{Meta: view.Meta(s), Type: string(s.Spec.Type)}
	ranges := c.allocatableRanges(request.family)
	var decided decision.Decision[sdk.ServiceIPAnswer]
	var err error
	guard := func(a *sdk.ServiceIPAnswer) error {
		_, err := ranges.ruleFor(a)
		return err
	}
	effect := func(a *sdk.ServiceIPAnswer) decision.Outcome {
		r, _ := ranges.ruleFor(a) // the guard has passed it
		return r.outcome(request)
	}
	if request.family == pool.Ports {
		in := &sdk.ServiceNodePortInput{Service: service, Namespace: view.Meta(namespace), Port: request.port}
		if request.requested != nil {
			in.Requested = new(int64(request.requested.number.Port()))
		}
		var ports decision.Decision[sdk.ServiceNodePortAnswer]
		ports, err = c.portPoint.Decide(ctx, decision.Question[sdk.ServiceNodePortInput, sdk.ServiceNodePortAnswer]{
			Subject: decision.About("v1", "Service", s, fmt.Sprintf("port %d/%s", request.port.Port, request.port.Protocol)),
			Input:   in,
			Guard:   func(a *sdk.ServiceNodePortAnswer) error { return guard((*sdk.ServiceIPAnswer)(a)) },
			Effect:  func(a *sdk.ServiceNodePortAnswer) decision.Outcome { return effect((*sdk.ServiceIPAnswer)(a)) },
		})
		decided = decision.Decision[sdk.ServiceIPAnswer]{
			Answer:  sdk.ServiceIPAnswer(ports.Answer),
			Denial:  ports.Denial,
			By:      ports.By,
			Skipped: ports.Skipped,
		}
	} else {
		in := &sdk.ServiceIPInput{Service: service, Namespace: view.Meta(namespace), Family: string(request.family), ServiceCIDRs: ranges.cidrs}
		if request.requested != nil {
			in.Requested = new(request.requested.String())
		}
		decided, err = c.ipPoint.Decide(ctx, decision.Question[sdk.ServiceIPInput, sdk.ServiceIPAnswer]{
			Subject: decision.About("v1", "Service", s, string(request.family)),
			Input:   in,
			Guard:   guard,
			Effect:  effect,
		})
	}
	if err != nil {
		return rule{}, err
	}
	r, err := ranges.ruleFor(&decided.Answer)
	r.denial = decided.Denial
	r.by = decided.By
	r.skipped = decided.Skipped
	return r, err
}
