package storage

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"

	"github.com/container-storage-interface/spec/lib/go/csi"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/component-helpers/storage/volume"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

const identityAttribute = "storage.kubernetes.io/csiProvisionerIdentity"

// maxClashes is how many answers of AlreadyExists in a row show that a request has no volume.
// One does not, since some drivers mean by it that the next try will work.
const maxClashes = 5

// resume goes on with an intent whose volume is not in the cache. What it does
// may destroy a volume, so it believes only the API server.
func (c *Controller) resume(ctx context.Context, in *intent) (kube.Result, error) {
	// The claim is read first: if it has gone, any volume made for it is there by now.
	claim, err := c.liveClaim(ctx, in.claim())
	if err != nil {
		return kube.Result{}, err
	}
	if exists, err := c.volumeExists(ctx, in.Volume.Name); err != nil || exists {
		return kube.Result{}, err // its arrival in the cache settles the intent
	}
	if current, err := c.confirmStored(ctx, in); err != nil || !current {
		return kube.Result{}, err
	}

	switch {
	case in.Unused:
		return kube.Result{}, c.abandon(ctx, in)
	case !in.untouched && c.hasBound(in, claim):
		return kube.Result{}, c.markUnused(ctx, in)
	case !wants(claim, in.Volume.Name):
		return kube.Result{}, c.abandon(ctx, in)
	}
	if unused, err := c.leaveLostNode(ctx, in, claim); unused || err != nil {
		return kube.Result{}, err
	}
	secrets, err := c.readSecret(ctx, in.Secret)
	if err != nil {
		return kube.Result{}, c.failed(in, err)
	}
	return c.fulfil(ctx, in, secrets)
}

// confirmStored reports whether the intent is stored as this process has it, and notes whether it is an original.
// If it is not, whatever is stored takes its place.
func (c *Controller) confirmStored(ctx context.Context, in *intent) (bool, error) {
	stored, seal, err := c.intents.reread(ctx, in)
	switch {
	case err != nil:
		return false, err
	case stored == nil:
		c.intents.forget(in)
		c.closed(in)
		// An error, so that a store that keeps failing is tried with back-off.
		return false, errors.New("the intent is not stored, so the claim is decided anew")
	case seal == unsealed:
		// No call is made before the seal, so there is no volume, and the decision can be stored anew.
		if err := c.intents.remove(ctx, in); err != nil {
			return false, err
		}
		if err := c.intents.create(ctx, stored); err != nil {
			return false, err
		}
	case stored.Volume.Name != in.Volume.Name:
		// It was marked unused, and the answer to that write was lost.
		c.intents.track(stored)
		c.intents.forget(in)
		c.queue.Add(stored.Volume.Name)
	default:
		in.original = seal == sealedHere
		return true, nil
	}
	c.queue.Add(in.Volume.Name)
	return false, nil
}

// hasBound reports whether the claim has had a volume. It takes nil for a claim that has gone,
// whose volume may still name it.
func (c *Controller) hasBound(in *intent, claim *corev1.PersistentVolumeClaim) bool {
	if claim != nil {
		return claim.Spec.VolumeName != "" && !wants(claim, in.Volume.Name)
	}
	return len(kube.Indexed[corev1.PersistentVolume](c.volumeCache, byAnyClaim, string(in.claim().UID))) > 0
}

// fulfil makes the volume and its PersistentVolume.
func (c *Controller) fulfil(ctx context.Context, in *intent, secrets map[string]string) (kube.Result, error) {
	start := c.host.Clock.Now()
	made, err := c.create(ctx, in, secrets)
	if err != nil {
		return c.refused(ctx, in, err)
	}
	// The call may have taken long. If the cache has yet to show such a binding, reclaim finds it.
	if claim := c.cachedClaim(in); claim != nil && c.hasBound(in, claim) {
		return kube.Result{}, c.markUnused(ctx, in)
	}
	if err := inspect(in, made); err != nil {
		return kube.Result{}, c.failed(in, c.discard(ctx, in, made, secrets, err))
	}
	pv, err := c.complete(in, made)
	if err == nil {
		_, err = c.host.Client.CoreV1().PersistentVolumes().Create(ctx, pv, metav1.CreateOptions{})
	}
	if apierrors.IsAlreadyExists(err) {
		return kube.Result{}, nil
	} else if err != nil {
		return kube.Result{}, c.failed(in, fmt.Errorf("save the volume: %w", err))
	}
	c.metrics.provisioned.WithLabelValues(pv.Spec.StorageClassName, sourceLabel(in.Origin)).Inc()
	c.metrics.provisionTime.WithLabelValues(pv.Spec.StorageClassName, sourceLabel(in.Origin)).Observe(c.host.Clock.Since(start).Seconds())
	c.host.Events.Eventf(in.claim(), corev1.EventTypeNormal, "ProvisioningSucceeded", "Successfully provisioned volume %s", pv.Name)
	c.host.Log.Info("provisioned", "volume", pv.Name, "namespace", in.claim().Namespace, "claim", in.claim().Name, "backend", in.Backend)
	return kube.Result{}, nil
}

// cachedClaim returns nil if the cache lacks the intent's very claim.
func (c *Controller) cachedClaim(in *intent) *corev1.PersistentVolumeClaim {
	claim, _ := c.claims.PersistentVolumeClaims(in.claim().Namespace).Get(in.claim().Name) // a lister's only error is NotFound
	if claim == nil || claim.UID != in.claim().UID {
		return nil
	}
	return claim
}

// create sends the intent's request, always the same but for its secrets.
func (c *Controller) create(ctx context.Context, in *intent, secrets map[string]string) (*csi.Volume, error) {
	b, req := c.backends.byName[in.Backend], proto.CloneOf(in.Request.CreateVolumeRequest)
	req.Secrets = secrets
	response, err := call(ctx, c, b, "CreateVolume", secrets, b.volumes.CreateVolume, req)
	in.untouched = in.untouched && madeNothing(err)
	in.clashes++
	if status.Code(err) != codes.AlreadyExists {
		in.clashes = 0
	}
	if err == nil && response.GetVolume().GetVolumeId() == "" {
		return nil, errors.New("the driver answered without a volume id")
	}
	return response.GetVolume(), err
}

// isRefusedBy reports whether the error shows that the request has no volume, not
// even from an earlier call: CreateVolume would have returned that one. A
// request with a Secret may not be the one that was sent before.
func (in *intent) isRefusedBy(err error) bool {
	switch status.Code(err) {
	case codes.InvalidArgument:
		return in.untouched || in.Secret == nil
	case codes.AlreadyExists:
		return in.untouched || in.clashes >= maxClashes
	case codes.OutOfRange:
		return true
	default:
		return false
	}
}

// madeNothing reports whether the error shows that this one call made no volume.
// Internal does not: a driver may fail after its cloud has made the disk.
func madeNothing(err error) bool {
	switch status.Code(err) {
	case codes.NotFound, codes.PermissionDenied, codes.Unauthenticated, codes.Unimplemented, codes.FailedPrecondition,
		codes.InvalidArgument, codes.OutOfRange, codes.AlreadyExists, codes.ResourceExhausted:
		return true
	default:
		return false
	}
}

// refused handles an error of CreateVolume for a claim that still waits. The
// intent goes only if it has no volume, and could never get one.
func (c *Controller) refused(ctx context.Context, in *intent, cause error) (kube.Result, error) {
	// Drivers also throttle with this code, so it frees only a pod that would else wait for ever.
	full := status.Code(cause) == codes.ResourceExhausted && in.SelectedNode != "" && c.backends.byName[in.Backend].topology
	if !full && !in.isRefusedBy(cause) {
		return kube.Result{}, c.failed(in, fmt.Errorf("%w; %s", cause, in.whereKept()))
	}
	failure := c.failed(in, cause)
	if err := c.close(ctx, in); err != nil {
		return kube.Result{}, err
	}
	if claim := c.cachedClaim(in); full && claim != nil {
		return kube.Result{}, c.reschedule(ctx, claim, in.SelectedNode)
	}
	// The back-off is the ordinary one, since some drivers mean by these codes that the next try will work.
	return kube.Result{}, fmt.Errorf("the backend refuses the request, so the claim will be decided anew: %w", failure)
}

// finishIntent ends an intent whose PersistentVolume exists. If another engine made
// that one on another backend or node, the intent's own volume is spare.
func (c *Controller) finishIntent(ctx context.Context, in *intent, pv *corev1.PersistentVolume) error {
	if on, _ := handleOf(pv); on == "" || (on == in.Backend && pv.Annotations[nodeAnnotation] == in.Node) {
		return c.close(ctx, in)
	}
	if in.untouched {
		return c.close(ctx, in)
	}
	if current, err := c.confirmStored(ctx, in); err != nil || !current {
		return err
	}
	return c.markUnused(ctx, in)
}

func (c *Controller) close(ctx context.Context, in *intent) error {
	if err := c.intents.remove(ctx, in); err != nil {
		return err
	}
	c.closed(in)
	return nil
}

func (c *Controller) closed(in *intent) {
	if c.intents.get(in.Volume.Name) != nil {
		c.queue.Add(in.Volume.Name)
	}
	if in.Origin != nil {
		c.releases.Add(*in.Origin)
	}
}

// inspect refuses a volume that is not what was asked for.
func inspect(in *intent, made *csi.Volume) error {
	switch asked := in.Request.CapacityRange.GetRequiredBytes(); {
	case made.CapacityBytes != 0 && made.CapacityBytes < asked:
		return fmt.Errorf("the driver made %d bytes where %d were asked for", made.CapacityBytes, asked)
	case in.Request.VolumeContentSource != nil && made.ContentSource == nil:
		return errors.New("the driver did not copy the data source")
	}
	return nil
}

// discard deletes a volume that inspect refused, if it may. It adds what it did to the cause.
func (c *Controller) discard(ctx context.Context, in *intent, made *csi.Volume, secrets map[string]string, cause error) error {
	why := in.whyRetained()
	if len(c.volumesNaming(in.Backend, made.VolumeId)) > 0 {
		why = "another PersistentVolume names it"
	}
	if why != "" {
		return fmt.Errorf("%w; volume %s is not used, and not deleted, since %s", cause, made.VolumeId, why)
	}
	return errors.Join(fmt.Errorf("%w, so that volume is deleted", cause), c.destroy(ctx, c.backends.byName[in.Backend], made.VolumeId, secrets))
}

// complete fills the backend's answer into the planned PersistentVolume.
func (c *Controller) complete(in *intent, made *csi.Volume) (*corev1.PersistentVolume, error) {
	pv := in.Volume.DeepCopy()
	if by, decided := pv.Annotations[view.DecidedBy]; decided {
		// An intent may have been stored with reasons too long for an annotation.
		pv.Annotations[view.DecidedBy] = decision.Annotation(decision.ParseAnnotation(by))
	}
	size := cmp.Or(made.CapacityBytes, in.Request.CapacityRange.GetRequiredBytes())
	pv.Spec.Capacity = corev1.ResourceList{corev1.ResourceStorage: *resource.NewQuantity(size, resource.BinarySI)}
	if pv.Spec.CSI == nil {
		pv.Spec.HostPath = &corev1.HostPathVolumeSource{Path: made.VolumeId, Type: new(corev1.HostPathDirectory)}
		return pv, nil
	}
	pv.Spec.CSI.VolumeHandle = made.VolumeId
	pv.Spec.CSI.VolumeAttributes = map[string]string{identityAttribute: c.identity + "-" + in.Backend}
	maps.Copy(pv.Spec.CSI.VolumeAttributes, made.VolumeContext)
	if c.backends.byName[in.Backend].topology {
		pv.Spec.NodeAffinity = affinity(made.AccessibleTopology)
	}
	if isLegacy(pv.Annotations[volume.AnnDynamicallyProvisioned]) {
		return inTreeForm(pv)
	}
	return pv, nil
}

func (c *Controller) failed(in *intent, err error) error {
	c.metrics.provisionFailed.WithLabelValues(in.Volume.Spec.StorageClassName, sourceLabel(in.Origin)).Inc()
	c.warnOwner(in.claim(), in.Volume.Spec.StorageClassName, err)
	return fmt.Errorf("claim %s/%s: %w", in.claim().Namespace, in.claim().Name, err)
}

func (c *Controller) warnOwner(claim runtime.Object, class string, err error) {
	c.host.Events.Eventf(claim, corev1.EventTypeWarning, "ProvisioningFailed", "failed to provision volume with StorageClass %q: %s", class, decision.Headline(err))
}
