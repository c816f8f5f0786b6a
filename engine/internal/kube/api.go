package kube

import (
	"context"
	"path"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/discovery"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/metadata"
	"k8s.io/client-go/rest"
	"k8s.io/utils/ptr"
)

// api makes the read requests for any Query. It implements Live.
type api struct {
	// builtIn can decode the built-in kinds of every group.
	builtIn   rest.Interface
	metadata  metadata.Interface
	dynamic   dynamic.Interface
	discovery discovery.DiscoveryInterface
	forbidden *forbiddenReads
}

// newAPI returns an api whose requests share client's rate limit, except for discovery.
func newAPI(config *rest.Config, client kubernetes.Interface, kinds discovery.DiscoveryInterface, forbidden *forbiddenReads) (*api, error) {
	a := &api{builtIn: client.CoreV1().RESTClient(), discovery: kinds, forbidden: forbidden}
	config = rest.CopyConfig(config)
	config.RateLimiter = a.builtIn.GetRateLimiter()
	config.WarningHandlerWithContext = rest.NoWarnings{} // Some kinds are always deprecated.
	var err error
	if a.metadata, err = metadata.NewForConfig(config); err != nil {
		return nil, err
	}
	a.dynamic, err = dynamic.NewForConfig(config)
	return a, err
}

func (a *api) request(q Query) *rest.Request {
	root := path.Join("/apis", q.Group, q.Version)
	if q.Group == "" {
		root = path.Join("/api", q.Version)
	}
	return a.builtIn.Get().AbsPath(root).NamespaceIfScoped(q.Namespace, q.Namespace != "").Resource(q.Resource).
		WarningHandlerWithContext(rest.NoWarnings{})
}

func (a *api) collectionRequest(q Query, options metav1.ListOptions) *rest.Request {
	timeout := time.Duration(ptr.Deref(options.TimeoutSeconds, 0)) * time.Second
	return a.request(q).VersionedParams(&options, scheme.ParameterCodec).Timeout(timeout)
}

func withSelectors(options metav1.ListOptions, q Query) metav1.ListOptions {
	options.LabelSelector = q.LabelSelector
	options.FieldSelector = q.FieldSelector
	return options
}

func (a *api) Get(ctx context.Context, q Query, name string) (runtime.Object, error) {
	switch q.encoding {
	case metadataOnly:
		return a.metadata.Resource(q.GroupVersionResource).Namespace(q.Namespace).Get(ctx, name, metav1.GetOptions{})
	case unstructuredJSON:
		return a.dynamic.Resource(q.GroupVersionResource).Namespace(q.Namespace).Get(ctx, name, metav1.GetOptions{})
	default:
		return a.request(q).Name(name).Do(ctx).Get()
	}
}

func (a *api) List(ctx context.Context, q Query, options metav1.ListOptions) (list runtime.Object, err error) {
	options = withSelectors(options, q)
	switch q.encoding {
	case metadataOnly:
		list, err = a.metadata.Resource(q.GroupVersionResource).Namespace(q.Namespace).List(ctx, options)
	case unstructuredJSON:
		list, err = a.dynamic.Resource(q.GroupVersionResource).Namespace(q.Namespace).List(ctx, options)
	default:
		list, err = a.collectionRequest(q, options).Do(ctx).Get()
	}
	a.forbidden.record(q.Name(), err)
	return list, err
}

func (a *api) watch(ctx context.Context, q Query, options metav1.ListOptions) (events watch.Interface, err error) {
	options = withSelectors(options, q)
	options.Watch = true
	switch q.encoding {
	case metadataOnly:
		events, err = a.metadata.Resource(q.GroupVersionResource).Namespace(q.Namespace).Watch(ctx, options)
	case unstructuredJSON:
		events, err = a.dynamic.Resource(q.GroupVersionResource).Namespace(q.Namespace).Watch(ctx, options)
	default:
		events, err = a.collectionRequest(q, options).Watch(ctx)
	}
	a.forbidden.record(q.Name(), err)
	return events, err
}
