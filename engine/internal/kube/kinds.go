package kube

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
)

// Kind is one version of a resource.
type Kind struct {
	schema.GroupVersionResource
	Kind       string
	Namespaced bool
	// verbs is a string, so that Kind is comparable.
	verbs string
}

// Name returns the resource and its group, such as pods or deployments.apps.
func (k Kind) Name() string { return k.GroupResource().String() }

// GVK returns the group, version and kind.
func (k Kind) GVK() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind) }

// Can reports whether the resource supports all the verbs.
func (k Kind) Can(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(strings.Fields(k.verbs), verb) })
}

// IsEvent reports whether k is either kind of Event. Events change too often to watch.
func (k Kind) IsEvent() bool { return k.Name() == "events" || k.Name() == "events.events.k8s.io" }

// Catalog is what an API server serves.
type Catalog struct {
	// Preferred has each resource once, sorted by name.
	Preferred []Kind
	// Served has every version.
	Served map[schema.GroupVersionKind]Kind
	// Failed has the groups whose server did not respond.
	Failed map[schema.GroupVersion]error
}

// Discover lists the kinds that the API server serves. A group that fails is recorded in Failed, and is not an error.
func (h *Host) Discover() (Catalog, error) {
	groups, lists, err := h.Control.Discovery().ServerGroupsAndResources()
	c := Catalog{Served: map[schema.GroupVersionKind]Kind{}}
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		c.Failed = partial.Groups
	} else if err != nil {
		return c, fmt.Errorf("discover the kinds: %w", err)
	}
	byVersion := map[string][]metav1.APIResource{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	seen := map[string]bool{}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, r := range byVersion[version.GroupVersion] {
				if strings.Contains(r.Name, "/") {
					continue
				}
				k := Kind{
					GroupVersionResource: schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: r.Name},
					Kind:                 r.Kind,
					Namespaced:           r.Namespaced,
					verbs:                strings.Join(r.Verbs, " "),
				}
				c.Served[k.GVK()] = k
				if !seen[k.Name()] {
					seen[k.Name()] = true
					c.Preferred = append(c.Preferred, k)
				}
			}
		}
	}
	slices.SortFunc(c.Preferred, func(a, b Kind) int { return strings.Compare(a.Name(), b.Name()) })
	return c, nil
}

// Metadata returns a client for any kind. It has its own rate limit, which is the controllers' limit multiplied by times.
func (h *Host) Metadata(times int) (metadata.Interface, error) {
	config := rest.CopyConfig(h.REST)
	config.QPS *= float32(times)
	config.Burst *= times
	config.WarningHandlerWithContext = rest.NoWarnings{} // some kinds are always deprecated
	return metadata.NewForConfig(config)
}
