package kube

import (
	"maps"
	"reflect"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	utiljson "k8s.io/apimachinery/pkg/util/json"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/tools/cache"
)

// Scope says whether a resource's objects are in namespaces.
type Scope bool

// These are the two scopes.
const (
	Namespaced    Scope = true
	ClusterScoped Scope = false
)

// encoding is the form in which the API server is asked to send objects.
type encoding int

const (
	builtInType encoding = iota
	metadataOnly
	unstructuredJSON
)

// Query says which objects to read. Two Sources with equal Queries share a cache, which keeps what the first of them keeps.
// So two Resources of one kind that keep different fields must keep different Go types.
type Query struct {
	schema.GroupVersionResource
	Scope Scope
	// Namespace, LabelSelector and FieldSelector narrow the query if they are set.
	Namespace, LabelSelector, FieldSelector string

	encoding encoding
	// kept is the type of the objects that the reader returns.
	kept reflect.Type
}

// Name returns the resource and its group, such as pods or jobs.batch.
func (q Query) Name() string { return q.GroupResource().String() }

// IsMetadataOnly reports whether the query reads nothing but the objects' metadata.
func (q Query) IsMetadataOnly() bool { return q.encoding == metadataOnly }

// Decode turns an object's JSON into what the API server would send for the query. kind is the object's.
func (q Query) Decode(kind string, text []byte) (obj runtime.Object, err error) {
	switch q.encoding {
	case metadataOnly:
		obj = &metav1.PartialObjectMetadata{}
	case unstructuredJSON:
		obj = &unstructured.Unstructured{}
	default:
		if obj, err = scheme.Scheme.New(q.GroupVersion().WithKind(kind)); err != nil {
			return nil, err
		}
	}
	return obj, utiljson.Unmarshal(text, obj)
}

// Source is a Resource without its Go type, for the implementations of Reader.
type Source struct {
	Query
	// whole is an empty object of the type that the API server sends.
	whole runtime.Object
	keep  func(runtime.Object) (any, error)
}

// Reduce turns an object from the API server into what a cache keeps of it. It may change obj.
// An informer may transform an object twice. If the kept type is not the API type, the second call returns obj as it is.
// If it is the API type, as for Nodes, the object is reduced again, which must change nothing.
func (s Source) Reduce(obj any) (any, error) {
	if reflect.TypeOf(obj) != reflect.TypeOf(s.whole) {
		return obj, nil
	}
	return s.keep(obj.(runtime.Object))
}

// Resource says which objects to read, and what to keep of each. T is the type that is kept.
// The server and the dry runs use the same Resources, so modules get the same inputs from both.
type Resource[T cache.Object] struct{ Source }

// apiObject is a pointer to an API type.
type apiObject[Type any] interface {
	*Type
	runtime.Object
	metav1.Object
}

func newResource[Type any, T apiObject[Type]](gvr schema.GroupVersionResource, scope Scope, as encoding) Resource[T] {
	return Resource[T]{Source{
		Query: Query{GroupVersionResource: gvr, Scope: scope, encoding: as, kept: reflect.TypeFor[T]()},
		whole: T(new(Type)),
		keep:  func(obj runtime.Object) (any, error) { return obj, nil },
	}}
}

// Whole is a built-in resource, with all its fields.
func Whole[Type any, T apiObject[Type]](gvr schema.GroupVersionResource, scope Scope) Resource[T] {
	return newResource[Type, T](gvr, scope, builtInType)
}

// Trimmed is a built-in resource, less what TrimMetadata drops.
func Trimmed[Type any, T apiObject[Type]](gvr schema.GroupVersionResource, scope Scope) Resource[T] {
	return Keep(Whole[Type, T](gvr, scope), TrimMetadata[T])
}

// MetadataOf is the trimmed metadata of any resource.
func MetadataOf(gvr schema.GroupVersionResource, scope Scope) Resource[*metav1.PartialObjectMetadata] {
	return Keep(newResource[metav1.PartialObjectMetadata](gvr, scope, metadataOnly), TrimMetadata)
}

// Custom is a resource that has no Go type in client-go, with all its fields.
func Custom(gvr schema.GroupVersionResource, scope Scope) Resource[*unstructured.Unstructured] {
	return newResource[unstructured.Unstructured](gvr, scope, unstructuredJSON)
}

// Keep returns a Resource that keeps only what reduce returns. reduce may change its argument.
func Keep[From, To cache.Object](r Resource[From], reduce func(From) To) Resource[To] {
	return Parse(r, func(obj From) (To, error) { return reduce(obj), nil })
}

// Parse is Keep for a function that can fail.
func Parse[From, To cache.Object](r Resource[From], parse func(From) (To, error)) Resource[To] {
	source := r.Source
	source.kept = reflect.TypeFor[To]()
	source.keep = func(whole runtime.Object) (any, error) {
		obj, err := r.keep(whole)
		if err != nil {
			return nil, err
		}
		return parse(obj.(From))
	}
	return Resource[To]{source}
}

// Object is a kept type that has all of an object's metadata.
type Object interface {
	comparable
	metav1.Object
}

// AsObjects returns the same Resource, for code that handles objects of many kinds. It shares r's cache.
func AsObjects[T Object](r Resource[T]) Resource[metav1.Object] {
	return Resource[metav1.Object](r)
}

// In narrows a Resource to one namespace. An empty name means all namespaces.
func (r Resource[T]) In(namespace string) Resource[T] {
	r.Namespace = namespace
	return r
}

// Labelled narrows a Resource by a label selector.
func (r Resource[T]) Labelled(selector string) Resource[T] {
	r.LabelSelector = selector
	return r
}

// Named narrows a Resource to the objects of one name.
func (r Resource[T]) Named(name string) Resource[T] {
	return r.Matching(fields.OneTermEqualSelector(metav1.ObjectNameField, name).String())
}

// Matching narrows a Resource by a field selector.
func (r Resource[T]) Matching(selector string) Resource[T] {
	r.FieldSelector = selector
	return r
}

// TrimMetadata drops the two large parts of the metadata that no controller reads, and returns obj.
// Trimmed objects are partial, so patch them and never update from one.
func TrimMetadata[T metav1.Object](obj T) T {
	obj.SetManagedFields(nil)
	if _, has := obj.GetAnnotations()[corev1.LastAppliedConfigAnnotation]; has {
		// The map is copied, because another object may share it.
		annotations := maps.Clone(obj.GetAnnotations())
		delete(annotations, corev1.LastAppliedConfigAnnotation)
		obj.SetAnnotations(annotations)
	}
	return obj
}
