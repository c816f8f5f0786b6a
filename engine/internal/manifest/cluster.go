package manifest

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	"k8s.io/apimachinery/pkg/apis/meta/internalversion"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/version"
	"k8s.io/client-go/tools/cache"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// These begin the continue tokens. A Cluster's own objects come after the base's.
// The base's tokens get a prefix too, since the base may be another Cluster.
const (
	basePage = "base:"
	ownPage  = "own:"
)

// Cluster is a kube.Live that has manifests on top of another. A manifest hides the base's object of the same name.
// It is safe for concurrent reads.
type Cluster struct {
	base    kube.Live
	catalog kube.Catalog
	objects map[schema.GroupResource]*collection
}

// collection is the manifests of one resource, in the order in which they were added.
type collection struct {
	objects []Object
	byName  map[cache.ObjectName]int
}

// NewCluster returns a Cluster that has no manifests yet.
func NewCluster(base kube.Live) (*Cluster, error) {
	catalog, err := base.Discover()
	return &Cluster{base: base, catalog: catalog, objects: map[schema.GroupResource]*collection{}}, err
}

// Put adds an object as it is, in place of any that has its name. Apply is for a manifest that lacks the server's defaults.
func (c *Cluster) Put(resource schema.GroupResource, obj Object) {
	own := c.objects[resource]
	if own == nil {
		own = &collection{byName: map[cache.ObjectName]int{}}
		c.objects[resource] = own
	}
	name := cache.NewObjectName(obj.Namespace, obj.Name)
	if i, has := own.byName[name]; has {
		own.objects[i] = obj
		return
	}
	own.byName[name] = len(own.objects)
	own.objects = append(own.objects, obj)
}

// Objects returns the manifests of a resource.
func (c *Cluster) Objects(resource schema.GroupResource) []Object {
	if own := c.objects[resource]; own != nil {
		return own.objects
	}
	return nil
}

func (c *Cluster) find(resource schema.GroupResource, namespace, name string) (Object, bool) {
	if own := c.objects[resource]; own != nil {
		if i, has := own.byName[cache.NewObjectName(namespace, name)]; has {
			return own.objects[i], true
		}
	}
	return Object{}, false
}

// Get implements kube.Live.
func (c *Cluster) Get(ctx context.Context, query kube.Query, name string) (runtime.Object, error) {
	if obj, has := c.find(query.GroupResource(), query.Namespace, name); has {
		return obj.decode(query)
	}
	return c.base.Get(ctx, query, name)
}

func (o Object) decode(query kube.Query) (runtime.Object, error) {
	decoded, err := query.Decode(o.Kind, o.JSON)
	if err != nil {
		return nil, o.errorf("%w", err)
	}
	return decoded, nil
}

// List implements kube.Live.
func (c *Cluster) List(ctx context.Context, query kube.Query, options metav1.ListOptions) (runtime.Object, error) {
	if c.objects[query.GroupResource()] == nil {
		return c.base.List(ctx, query, options)
	}
	if position, isOwn := strings.CutPrefix(options.Continue, ownPage); isOwn {
		first, _ := strconv.Atoi(position) // The token is one of ours.
		return c.listOwn(query, first, int(options.Limit))
	}

	page := &internalversion.List{ListMeta: metav1.ListMeta{Continue: ownPage + "0"}}
	options.Continue = strings.TrimPrefix(options.Continue, basePage)
	list, err := c.base.List(ctx, query, options)
	if apierrors.IsNotFound(err) {
		return page, nil // Only the manifests have this kind.
	} else if err != nil {
		return nil, err
	}
	if next := list.(metav1.ListInterface).GetContinue(); next != "" {
		page.Continue = basePage + next
	}
	page.Items, err = meta.ExtractList(list)
	page.Items = slices.DeleteFunc(page.Items, func(item runtime.Object) bool {
		obj := item.(metav1.Object)
		_, hidden := c.find(query.GroupResource(), obj.GetNamespace(), obj.GetName())
		return hidden
	})
	return page, err
}

func (c *Cluster) listOwn(query kube.Query, first, limit int) (runtime.Object, error) {
	byLabel, labelErr := labels.Parse(query.LabelSelector)
	byField, fieldErr := fields.ParseSelector(query.FieldSelector)
	if err := errors.Join(labelErr, fieldErr); err != nil {
		return nil, err
	}
	page := &internalversion.List{}
	for i, obj := range c.Objects(query.GroupResource())[first:] {
		if limit > 0 && len(page.Items) == limit {
			page.Continue = ownPage + strconv.Itoa(first+i)
			break
		}
		inNamespace := query.Namespace == "" || query.Namespace == obj.Namespace
		if !inNamespace || !byLabel.Matches(labels.Set(obj.Labels)) || !byField.Matches(fields.Set{metav1.ObjectNameField: obj.Name}) {
			continue
		}
		decoded, err := obj.decode(query)
		if err != nil {
			return nil, err
		}
		page.Items = append(page.Items, decoded)
	}
	return page, nil
}

// Discover implements kube.Live.
func (c *Cluster) Discover() (kube.Catalog, error) { return c.catalog, nil }

// ServerVersion implements kube.Live.
func (c *Cluster) ServerVersion() (*version.Version, error) { return c.base.ServerVersion() }

// Empty is a kube.Live that has kinds and no objects.
type Empty struct {
	Catalog kube.Catalog
	Version *version.Version
}

// Get implements kube.Live.
func (e Empty) Get(_ context.Context, query kube.Query, name string) (runtime.Object, error) {
	return nil, apierrors.NewNotFound(query.GroupResource(), name)
}

// List implements kube.Live.
func (e Empty) List(context.Context, kube.Query, metav1.ListOptions) (runtime.Object, error) {
	return &internalversion.List{}, nil
}

// Discover implements kube.Live.
func (e Empty) Discover() (kube.Catalog, error) { return e.Catalog, nil }

// ServerVersion implements kube.Live.
func (e Empty) ServerVersion() (*version.Version, error) { return e.Version, nil }
