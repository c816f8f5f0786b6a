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
	// verbs is a string, so that Kinds compare.
	verbs string
}

// Name is such as pods or deployments.apps.
func (k Kind) Name() string { return k.GroupResource().String() }

// GVK is its group, version and kind.
func (k Kind) GVK() schema.GroupVersionKind { return k.GroupVersion().WithKind(k.Kind) }

// Can reports whether it has all the verbs.
func (k Kind) Can(verbs ...string) bool {
	return !slices.ContainsFunc(verbs, func(verb string) bool { return !slices.Contains(strings.Fields(k.verbs), verb) })
}

// IsEvent reports whether it is either kind of Event, which come and go too fast to watch.
func (k Kind) IsEvent() bool { return k.Name() == "events" || k.Name() == "events.events.k8s.io" }

// Catalog is what an API server serves.
type Catalog struct {
	// Preferred has each resource once, sorted by name.
	Preferred []Kind
	// Served has every version.
	Served map[schema.GroupVersionKind]Kind
	// Failed has the groups whose server is away.
	Failed map[schema.GroupVersion]error
}

// Discover fails only if the API server itself does.
func (h *Host) Discover() (Catalog, error) {
	groups, lists, err := h.Control.Discovery().ServerGroupsAndResources()
	c := Catalog{Served: map[schema.GroupVersionKind]Kind{}}
	if partial, ok := errors.AsType[*discovery.ErrGroupDiscoveryFailed](err); ok {
		c.Failed = partial.Groups
	} else if err != nil {
		return c, fmt.Errorf("discover the kinds: %w", err)
	}
	byVersion, seen := map[string][]metav1.APIResource{}, map[string]bool{}
	for _, list := range lists {
		byVersion[list.GroupVersion] = list.APIResources
	}
	for _, group := range groups {
		for _, version := range append([]metav1.GroupVersionForDiscovery{group.PreferredVersion}, group.Versions...) {
			for _, r := range byVersion[version.GroupVersion] {
				if strings.Contains(r.Name, "/") {
					continue
				}
				k := Kind{schema.GroupVersionResource{Group: group.Name, Version: version.Version, Resource: r.Name}, r.Kind, r.Namespaced, strings.Join(r.Verbs, " ")}
				if c.Served[k.GVK()] = k; !seen[k.Name()] {
					c.Preferred, seen[k.Name()] = append(c.Preferred, k), true
				}
			}
		}
	}
	slices.SortFunc(c.Preferred, func(a, b Kind) int { return strings.Compare(a.Name(), b.Name()) })
	return c, nil
}

// Metadata returns a client for any kind, with a rate limit of its own: times that of the controllers.
func (h *Host) Metadata(times int) (metadata.Interface, error) {
	config := rest.CopyConfig(h.REST)
	config.QPS, config.Burst = config.QPS*float32(times), config.Burst*times
	config.WarningHandlerWithContext = rest.NoWarnings{} // some kinds are always deprecated
	return metadata.NewForConfig(config)
}
