package dryrun

import (
	"context"
	"fmt"
	"strings"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// Target identifies one object.
type Target struct {
	Resource        schema.GroupResource
	Namespace, Name string
}

// Find looks up KIND/NAME, with the names of kinds that kubectl accepts. It ignores the namespace for a cluster-scoped kind.
func Find(ctx context.Context, live kube.Live, reference, namespace string) (*Target, *metav1.PartialObjectMetadata, error) {
	kindName, name, _ := strings.Cut(reference, "/")
	if kindName == "" || name == "" || strings.Contains(name, "/") {
		return nil, nil, fmt.Errorf("%q names no object; want KIND/NAME, such as pod/web-0, and its namespace apart", reference)
	}
	catalog, err := live.Discover()
	if err != nil {
		return nil, nil, err
	}
	kind, found := catalog.Find(kindName)
	if !found {
		return nil, nil, fmt.Errorf("the cluster has no kind %q", kindName)
	}
	if !kind.Namespaced {
		namespace = ""
	}

	obj, err := kube.Fetch(ctx, live, kind.Metadata().In(namespace), name)
	if err != nil && namespace != "" {
		return nil, nil, fmt.Errorf("in namespace %s: %w", namespace, err)
	} else if err != nil {
		return nil, nil, err
	}
	obj.SetGroupVersionKind(kind.GVK())
	return &Target{Resource: kind.GroupResource(), Namespace: namespace, Name: name}, obj, nil
}
