package kube

import (
	"context"
	"encoding/json"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
)

// MetaPatch changes an object's metadata. A nil value removes its key.
type MetaPatch struct {
	// UID and ResourceVersion, where set, are preconditions.
	UID              types.UID          `json:"uid,omitempty"`
	ResourceVersion  string             `json:"resourceVersion,omitempty"`
	Labels           map[string]*string `json:"labels,omitempty"`
	Annotations      map[string]*string `json:"annotations,omitempty"`
	AddFinalizers    []string           `json:"finalizers,omitempty"`
	RemoveFinalizers []string           `json:"$deleteFromPrimitiveList/finalizers,omitempty"`
}

// Patcher is a typed client of a built-in kind.
type Patcher[T any] interface {
	Patch(ctx context.Context, name string, kind types.PatchType, data []byte, options metav1.PatchOptions, subresources ...string) (T, error)
}

type patch[Part any] struct {
	Metadata MetaPatch `json:"metadata"`
	Spec     *Part     `json:"spec,omitempty"`
	Status   *Part     `json:"status,omitempty"`
}

func send[T, Part any](ctx context.Context, client Patcher[T], name string, p patch[Part], subresources ...string) (none T, _ error) {
	data, err := json.Marshal(p)
	if err != nil {
		return none, err
	}
	return client.Patch(ctx, name, types.StrategicMergePatchType, data, metav1.PatchOptions{}, subresources...)
}

// Patch applies meta to the named object. It keeps the finalizers that meta does not name.
func Patch[T any](ctx context.Context, client Patcher[T], name string, meta MetaPatch) error {
	_, err := send(ctx, client, name, patch[struct{}]{Metadata: meta})
	return err
}

// PatchSpec is like Patch, and also sets the fields that spec marshals. A list with a
// merge key, such as conditions, is merged. Any other list is replaced.
func PatchSpec[T, Spec any](ctx context.Context, client Patcher[T], name string, meta MetaPatch, spec Spec) (T, error) {
	return send(ctx, client, name, patch[Spec]{Metadata: meta, Spec: &spec})
}

// PatchStatus is PatchSpec for the status subresource.
func PatchStatus[T, Status any](ctx context.Context, client Patcher[T], name string, meta MetaPatch, status Status) (T, error) {
	return send(ctx, client, name, patch[Status]{Metadata: meta, Status: &status}, "status")
}

// Exactly returns options that delete an object only if it has not been changed or recreated since it was seen.
func Exactly(seen metav1.Object) metav1.DeleteOptions {
	return metav1.DeleteOptions{Preconditions: &metav1.Preconditions{
		UID:             new(seen.GetUID()),
		ResourceVersion: new(seen.GetResourceVersion()),
	}}
}

// IgnoreNotFound returns nil for a NotFound error, and any other error unchanged.
func IgnoreNotFound(err error) error {
	if apierrors.IsNotFound(err) {
		return nil
	}
	return err
}

// OrNil takes a client's results, and turns NotFound into a nil object with no error.
func OrNil[T any](obj *T, err error) (*T, error) {
	if err != nil {
		return nil, IgnoreNotFound(err)
	}
	return obj, nil
}
