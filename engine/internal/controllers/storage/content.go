package storage

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/container-storage-interface/spec/lib/go/csi"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/client-go/dynamic"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
)

const (
	claimKind     = "PersistentVolumeClaim"
	snapshotKind  = "VolumeSnapshot"
	snapshotGroup = "snapshot.storage.k8s.io"
	// modeChangeAnnotation is set on a VolumeSnapshotContent by an administrator, to allow a restore with another volume mode.
	modeChangeAnnotation = "snapshot.storage.kubernetes.io/allow-volume-mode-change"
)

// errPopulated means that the claim's source is of a kind that a populator fills.
var errPopulated = errors.New("left to the volume populator")

// origin is the claim or snapshot that a volume is copied from.
type origin struct {
	Kind      string `json:"kind"`
	Namespace string `json:"namespace"`
	Name      string `json:"name"`
}

func (o origin) String() string { return o.Kind + " " + o.Namespace + "/" + o.Name }

func (o origin) reference() *corev1.ObjectReference {
	ref := &corev1.ObjectReference{APIVersion: "v1", Kind: o.Kind, Namespace: o.Namespace, Name: o.Name}
	if o.Kind == snapshotKind {
		ref.APIVersion = snapshotGroup + "/v1"
	}
	return ref
}

// content is an origin that has been checked and can be copied.
type content struct {
	origin     origin
	driver, id string
	// statedBytes is a snapshot's restore size, or what a claim asked for. It is zero if unknown.
	statedBytes int64
	// realBytes is the size of a source claim's volume.
	realBytes int64
	// decidedByModule is true if a module decided the source claim's volume.
	decidedByModule bool
}

// checkFits returns an error if the new volume would be smaller than its source.
func (c *content) checkFits(bytes int64, sizedByModule bool) error {
	needed := c.statedBytes
	// If no module was involved, only the driver rounded the source's size up. It will round the new size up in the same way.
	if sizedByModule || c.decidedByModule {
		needed = max(needed, c.realBytes)
	}
	if bytes >= needed {
		return nil
	}
	return fmt.Errorf("cannot copy %s: it has %s, and the new volume would have only %s; ask for more",
		c.origin, resource.NewQuantity(needed, resource.BinarySI), resource.NewQuantity(bytes, resource.BinarySI))
}

// originOf returns nil for a claim that starts empty.
func originOf(claim *corev1.PersistentVolumeClaim) (*origin, error) {
	ref := claim.Spec.DataSourceRef
	if local := claim.Spec.DataSource; local != nil {
		ref = &corev1.TypedObjectReference{APIGroup: local.APIGroup, Kind: local.Kind, Name: local.Name}
	}
	if ref == nil {
		return nil, nil
	}
	var group string
	if ref.APIGroup != nil {
		group = *ref.APIGroup
	}
	isClaim := ref.Kind == claimKind && group == ""
	isSnapshot := ref.Kind == snapshotKind && group == snapshotGroup
	switch {
	case !isClaim && !isSnapshot:
		return nil, fmt.Errorf("%w for %s", errPopulated, ref.Kind)
	case ref.Namespace != nil && *ref.Namespace != "" && *ref.Namespace != claim.Namespace:
		return nil, errors.New("dataSourceRef names another namespace, which this engine does not support")
	}
	return &origin{Kind: ref.Kind, Namespace: claim.Namespace, Name: ref.Name}, nil
}

func (c *Controller) observeContent(ctx context.Context, claim *corev1.PersistentVolumeClaim) (found *content, err error) {
	from, err := originOf(claim)
	if from == nil {
		return nil, err
	}
	if from.Kind == claimKind {
		found, err = c.observeClone(claim, *from)
	} else {
		found, err = c.observeRestore(ctx, claim, *from)
	}
	if err != nil {
		return nil, fmt.Errorf("cannot copy %s: %w", from, err)
	}
	return found, nil
}

func (c *Controller) observeClone(claim *corev1.PersistentVolumeClaim, from origin) (*content, error) {
	source, err := c.claims.Find(from.Namespace, from.Name)
	if err != nil {
		return nil, err
	}
	switch {
	case source.DeletionTimestamp != nil:
		return nil, errors.New("it is being deleted")
	case source.Status.Phase != corev1.ClaimBound:
		return nil, errors.New("it is not bound")
	}
	pv, err := c.volumes.Find("", source.Spec.VolumeName)
	switch {
	case err != nil:
		return nil, err
	case pv.Spec.ClaimRef == nil || pv.Spec.ClaimRef.UID != source.UID || pv.Status.Phase != corev1.VolumeBound:
		return nil, fmt.Errorf("volume %s is not bound to it", pv.Name)
	case modeOf(pv.Spec.VolumeMode) != modeOf(claim.Spec.VolumeMode):
		return nil, fmt.Errorf("its volumeMode is %s, and this claim's %s", modeOf(pv.Spec.VolumeMode), modeOf(claim.Spec.VolumeMode))
	}
	driver, id := handleOf(pv)
	return &content{
		origin:          from,
		driver:          driver,
		id:              id,
		statedBytes:     source.Spec.Resources.Requests.Storage().Value(),
		realBytes:       pv.Spec.Capacity.Storage().Value(),
		decidedByModule: pv.Annotations[view.DecidedBy] != "",
	}, nil
}

// snapshot and snapshotContent have the fields of those custom resources that are read.
type snapshot struct {
	metav1.ObjectMeta `json:"metadata"`
	Status            struct {
		Content     string            `json:"boundVolumeSnapshotContentName"`
		ReadyToUse  bool              `json:"readyToUse"`
		RestoreSize resource.Quantity `json:"restoreSize"`
	} `json:"status"`
}

type snapshotContent struct {
	metav1.ObjectMeta `json:"metadata"`
	Spec              struct {
		Driver     string                       `json:"driver"`
		Snapshot   corev1.ObjectReference       `json:"volumeSnapshotRef"`
		SourceMode *corev1.PersistentVolumeMode `json:"sourceVolumeMode"`
	} `json:"spec"`
	Status struct {
		Handle string `json:"snapshotHandle"`
	} `json:"status"`
}

// snapshotClient reads and writes the kinds of snapshots, which have no Go types in client-go.
type snapshotClient struct{ dynamic dynamic.Interface }

func (c snapshotClient) resource(plural string) dynamic.NamespaceableResourceInterface {
	return c.dynamic.Resource(schema.GroupVersionResource{Group: snapshotGroup, Version: "v1", Resource: plural})
}

func getAs[T snapshot | snapshotContent](ctx context.Context, client dynamic.ResourceInterface, name string) (*T, error) {
	found, err := client.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return nil, err
	}
	typed := new(T)
	return typed, runtime.DefaultUnstructuredConverter.FromUnstructured(found.Object, typed)
}

func (c *Controller) observeRestore(ctx context.Context, claim *corev1.PersistentVolumeClaim, from origin) (*content, error) {
	snap, err := getAs[snapshot](ctx, c.snapshots.resource("volumesnapshots").Namespace(from.Namespace), from.Name)
	switch {
	case err != nil:
		return nil, err
	case snap.DeletionTimestamp != nil && !slices.Contains(snap.Finalizers, snapshotFinalizer):
		return nil, errors.New("it is being deleted")
	case snap.Status.Content == "" || !snap.Status.ReadyToUse:
		return nil, errors.New("it is not ready to use")
	}
	stored, err := getAs[snapshotContent](ctx, c.snapshots.resource("volumesnapshotcontents"), snap.Status.Content)
	if err != nil {
		return nil, err
	}

	// Any snapshot can name any VolumeSnapshotContent. Only the content's reference back to the snapshot proves who owns the data.
	owner := stored.Spec.Snapshot
	sourceMode := stored.Spec.SourceMode
	mode := modeOf(claim.Spec.VolumeMode)
	changesMode := sourceMode != nil && *sourceMode != mode
	switch {
	case owner.UID != snap.UID || owner.Namespace != snap.Namespace || owner.Name != snap.Name:
		return nil, fmt.Errorf("VolumeSnapshotContent %s is bound to another snapshot", stored.Name)
	case stored.Status.Handle == "":
		return nil, fmt.Errorf("VolumeSnapshotContent %s has no handle yet", stored.Name)
	case changesMode && c.options.PreventVolumeModeConversion && !isTrue(stored.Annotations[modeChangeAnnotation]):
		return nil, fmt.Errorf(
			"it is of a %s volume, and this claim is %s; an administrator can allow that with %s=true on VolumeSnapshotContent %s",
			*sourceMode, mode, modeChangeAnnotation, stored.Name)
	}
	return &content{origin: from, driver: stored.Spec.Driver, id: stored.Status.Handle, statedBytes: snap.Status.RestoreSize.Value()}, nil
}

func isTrue(annotation string) bool {
	yes, err := strconv.ParseBool(annotation)
	return err == nil && yes
}

func (c *content) sourceOn(b *backend) (*csi.VolumeContentSource, error) {
	needs := csi.ControllerServiceCapability_RPC_CLONE_VOLUME
	source := &csi.VolumeContentSource{
		Type: &csi.VolumeContentSource_Volume{Volume: &csi.VolumeContentSource_VolumeSource{VolumeId: c.id}},
	}
	if c.origin.Kind == snapshotKind {
		needs = csi.ControllerServiceCapability_RPC_CREATE_DELETE_SNAPSHOT
		source.Type = &csi.VolumeContentSource_Snapshot{Snapshot: &csi.VolumeContentSource_SnapshotSource{SnapshotId: c.id}}
	}
	switch {
	case c.driver != b.name:
		return nil, fmt.Errorf("cannot copy %s: it is not on %s", c.origin, b.name)
	case !b.can[needs]:
		return nil, fmt.Errorf("cannot copy %s: %s lacks the capability %s", c.origin, b.name, needs)
	}
	return source, nil
}
