package endpoints

import (
	"errors"
	"fmt"
	"maps"
	"slices"

	"k8s.io/apimachinery/pkg/util/sets"
	"k8s.io/apimachinery/pkg/util/validation"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/sdk"
)

// checkOffline is the part of the guard that needs only the input.
func checkOffline(in *sdk.EndpointsSelectInput, answer *sdk.EndpointsSelectAnswer) error {
	has := func(pod string) bool {
		return slices.ContainsFunc(in.Endpoints, func(e sdk.Endpoint) bool { return e.Pod == pod })
	}
	if err := checkNamedPods(answer, has); err != nil || ptr.Deref(answer.AllowEmpty, false) {
		return err
	}
	isReady := func(e sdk.Endpoint) bool { return e.Ready }
	staysReady := func(e sdk.Endpoint) bool { return e.Ready && !slices.Contains(answer.Exclude, e.Pod) }
	if slices.ContainsFunc(in.Endpoints, isReady) && !slices.ContainsFunc(in.Endpoints, staysReady) {
		return errors.New("exclude leaves no ready endpoint; set allowEmpty if that is meant")
	}
	return nil
}

// checkNamedPods refuses a pod that the Service does not have. It also refuses hints that the API server
// would refuse, because a refused write would block every other endpoint of the slice.
func checkNamedPods(answer *sdk.EndpointsSelectAnswer, has func(pod string) bool) error {
	for _, pod := range answer.Exclude {
		if !has(pod) {
			return fmt.Errorf("exclude has %q, which is not one of the Service's endpoints", pod)
		}
	}
	validZones, validNodes := sets.New[string](), sets.New[string]()
	for _, pod := range slices.Sorted(maps.Keys(answer.Hints)) {
		if !has(pod) {
			return fmt.Errorf("hints has %q, which is not one of the Service's endpoints", pod)
		}
		if err := checkNames(answer.Hints[pod].Zones, validation.IsValidLabelValue, validZones); err != nil {
			return fmt.Errorf("hints.%s.zones %w", pod, err)
		}
		if err := checkNames(answer.Hints[pod].Nodes, validation.IsDNS1123Subdomain, validNodes); err != nil {
			return fmt.Errorf("hints.%s.nodes %w", pod, err)
		}
	}
	return nil
}

// check is the guard of endpoints.select.
func (o *observed) check(answer *sdk.EndpointsSelectAnswer) error {
	if err := checkNamedPods(answer, o.has); err != nil {
		return err
	}
	if len(answer.Exclude) == 0 || (answer.AllowEmpty != nil && *answer.AllowEmpty) {
		return nil
	}
	left := without(o.members, answer.Exclude)
	for i, family := range familiesOf(o.service) {
		usable := func(m member) bool { return m.ready && m.addresses[i] != "" }
		if slices.ContainsFunc(o.members, usable) && !slices.ContainsFunc(left, usable) {
			return fmt.Errorf("exclude leaves no ready %s endpoint; set allowEmpty if that is meant", family)
		}
		for _, port := range o.service.Spec.Ports {
			serves := func(m member) bool { return usable(m) && portOf(m.pod, &port) != 0 }
			if slices.ContainsFunc(o.members, serves) && !slices.ContainsFunc(left, serves) {
				return fmt.Errorf("exclude leaves no ready endpoint for port %d; set allowEmpty if that is meant", port.Port)
			}
		}
	}
	return nil
}

func checkNames(names []string, problems func(string) []string, valid sets.Set[string]) error {
	if len(names) > maxHints {
		return fmt.Errorf("has %d names; the limit is %d", len(names), maxHints)
	}
	for i, name := range names {
		if !valid.Has(name) && (name == "" || problems(name) != nil) {
			return fmt.Errorf("has %q, which is no valid name", name)
		}
		valid.Insert(name)
		if slices.Contains(names[:i], name) {
			return fmt.Errorf("has %q twice", name)
		}
	}
	return nil
}
