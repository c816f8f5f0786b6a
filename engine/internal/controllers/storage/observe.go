package storage

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"

	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/component-helpers/storage/volume"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/decision"
	"github.com/trimtab/trimtab/engine/internal/kube"
	"github.com/trimtab/trimtab/sdk"
)

var (
	// errNotOurClaim means that the scheduler, a populator or another engine acts next.
	errNotOurClaim = errors.New("not this engine's turn")
	// errNodeGone means that the scheduler must choose again.
	errNodeGone = errors.New("the chosen node cannot take the volume")
)

// observed is all the cluster state that the decision about one claim depends on.
type observed struct {
	options  Options
	backends *Backends

	claim     *corev1.PersistentVolumeClaim
	namespace *corev1.Namespace
	class     *storagev1.StorageClass
	// backend is the one that the class names.
	backend *backend
	// node, attributes and content are nil unless the claim has them.
	node       *corev1.Node
	attributes *storagev1.VolumeAttributesClass
	content    *content
	// topologies has each backend that has a topology.
	topologies map[*backend]driverTopology
	// here has the labels of the node that --node-name names.
	here segment
}

func (c *Controller) observe(ctx context.Context, claim *corev1.PersistentVolumeClaim) (seen *observed, err error) {
	seen = &observed{options: c.options, backends: c.backends, claim: claim, topologies: map[*backend]driverTopology{}}
	if seen.class, err = c.classes.Get(volume.GetPersistentVolumeClaimClass(claim)); err != nil {
		return nil, err
	}
	seen.backend = c.backends.byProvisioner[seen.class.Provisioner]
	if seen.backend == nil {
		return nil, errNotOurClaim
	}

	chosen := claim.Annotations[volume.AnnSelectedNode]
	lateBinding := seen.class.VolumeBindingMode != nil && *seen.class.VolumeBindingMode == storagev1.VolumeBindingWaitForFirstConsumer
	waitsForScheduler := lateBinding && chosen == ""
	backendNode := seen.backend.node()
	onOtherNode := backendNode != "" && chosen != "" && chosen != backendNode
	if waitsForScheduler || onOtherNode {
		return nil, errNotOurClaim
	}
	if seen.content, err = c.contentOf(ctx, claim); err != nil {
		return nil, err
	}
	if asked := claim.Spec.Resources.Requests.Storage(); asked.CmpInt64(math.MaxInt64) > 0 {
		return nil, errors.New("spec.resources.requests.storage is over 8Ei, the most that a driver can be asked for")
	}
	if claim.Spec.Selector != nil {
		return nil, errors.New("a claim with spec.selector can only bind to an existing volume; remove the selector to have one made")
	}
	if seen.namespace, err = c.namespaces.Get(ctx, claim.Namespace); err != nil {
		return nil, err
	}
	if name := claim.Spec.VolumeAttributesClassName; name != nil && *name != "" && !c.options.IgnoreAttributesClass {
		if seen.attributes, err = c.host.Client.StorageV1().VolumeAttributesClasses().Get(ctx, *name, metav1.GetOptions{}); err != nil {
			return nil, err
		}
	}
	return seen, c.observeNodes(ctx, seen, chosen)
}

func (c *Controller) observeNodes(ctx context.Context, seen *observed, chosen string) (err error) {
	if chosen != "" {
		seen.node, err = kube.CachedOrLive(ctx, c.nodes.Get, c.host.Client.CoreV1().Nodes().Get, chosen)
		if apierrors.IsNotFound(err) {
			return fmt.Errorf("%w: Node %s is gone", errNodeGone, chosen)
		} else if err != nil {
			return err
		}
	}
	seen.here = segment{corev1.LabelHostname: c.options.NodeName}
	if here, err := c.nodes.Get(c.options.NodeName); err == nil {
		maps.Copy(seen.here, here.Labels)
	}
	if !seen.allowsNodeOf(seen.backend) {
		return errNotOurClaim
	}
	for _, b := range c.backends.byName {
		if b.topology {
			seen.topologies[b] = c.observeTopology(ctx, b.name, seen.node)
		}
	}
	return seen.topologies[seen.backend].err
}

func (c *Controller) observeTopology(ctx context.Context, driver string, chosen *corev1.Node) (t driverTopology) {
	distinct := map[string]segment{}
	registrations, _ := c.csiNodes.List(labels.Everything()) // a lister's List does not fail
	for _, registration := range registrations {
		if node, err := c.nodes.Get(registration.Name); err == nil {
			if s, err := segmentOf(node, registration, driver); err == nil {
				distinct[s.String()] = s
			}
		}
	}
	if chosen != nil {
		registration, err := kube.CachedOrLive(ctx, c.csiNodes.Get, c.host.Client.StorageV1().CSINodes().Get, chosen.Name)
		if apierrors.IsNotFound(err) {
			err = fmt.Errorf("%w: %s has no CSINode", errNodeGone, chosen.Name)
		} else if err == nil {
			t.chosen, err = segmentOf(chosen, registration, driver)
		}
		if err != nil {
			return driverTopology{err: err}
		}
		distinct[t.chosen.String()] = t.chosen
	}
	t.registered = slices.Collect(maps.Values(distinct))
	return t
}

func segmentOf(node *corev1.Node, registration *storagev1.CSINode, driver string) (segment, error) {
	i := slices.IndexFunc(registration.Spec.Drivers, func(d storagev1.CSINodeDriver) bool { return d.Name == driver })
	if i < 0 || len(registration.Spec.Drivers[i].TopologyKeys) == 0 {
		return nil, fmt.Errorf("CSINode %s has no topology keys for %s; is the driver running on that node?", node.Name, driver)
	}
	s := segment{}
	for _, key := range registration.Spec.Drivers[i].TopologyKeys {
		value, ok := node.Labels[key]
		if !ok {
			return nil, fmt.Errorf("node %s lacks the label %s, which is a topology key of %s", node.Name, key, driver)
		}
		s[key] = value
	}
	return s, nil
}

// allowsNodeOf reports whether the class allows the node that b is tied to, if any.
func (o *observed) allowsNodeOf(b *backend) bool {
	if b.node() == "" || len(o.class.AllowedTopologies) == 0 {
		return true
	}
	allowed, _ := expandTerms(o.class.AllowedTopologies)
	return slices.ContainsFunc(allowed, func(s segment) bool { return s.covers(o.here) })
}

func (o *observed) requestBytes() int64 { return o.claim.Spec.Resources.Requests.Storage().Value() }

func (o *observed) volumeMode() corev1.PersistentVolumeMode { return modeOf(o.claim.Spec.VolumeMode) }

func modeOf(mode *corev1.PersistentVolumeMode) corev1.PersistentVolumeMode {
	return ptr.Deref(mode, corev1.PersistentVolumeFilesystem)
}

func (o *observed) reclaimPolicy() corev1.PersistentVolumeReclaimPolicy {
	return ptr.Deref(o.class.ReclaimPolicy, corev1.PersistentVolumeReclaimDelete)
}

// preference returns the segments where the unedited class allows a volume on b, best first.
func (o *observed) preference(b *backend) ([]segment, error) {
	if !b.topology {
		return nil, nil
	}
	allowed := o.class.AllowedTopologies
	if b == o.backend {
		allowed = allowedBy(o.class)
	}
	return o.topologies[b].preference(o.claim.Name, allowed, o.options.StrictTopology)
}

func (o *observed) question() decision.Question[sdk.StorageProvisionInput, sdk.StorageProvisionAnswer] {
	return decision.Question[sdk.StorageProvisionInput, sdk.StorageProvisionAnswer]{
		Subject: decision.About("v1", claimKind, o.claim, ""),
		Input:   o.input(),
		Guard:   o.check,
		Effect:  o.effect,
	}
}

func (o *observed) input() *sdk.StorageProvisionInput {
	// Ignore the error here, because a module may still choose another backend. If none does, plan reports it.
	places, _ := o.preference(o.backend)
	in := &sdk.StorageProvisionInput{
		Claim:     sdk.Claim{Meta: view.Meta(o.claim), RequestBytes: o.requestBytes(), VolumeMode: string(o.volumeMode())},
		Namespace: view.Meta(o.namespace),
		Class: sdk.StorageClass{
			Meta:          view.Meta(o.class),
			Provisioner:   o.class.Provisioner,
			Parameters:    o.class.Parameters,
			ReclaimPolicy: string(o.reclaimPolicy()),
		},
		Zones: zonesOf(places),
	}
	for _, mode := range o.claim.Spec.AccessModes {
		in.Claim.AccessModes = append(in.Claim.AccessModes, string(mode))
	}
	if o.content != nil {
		in.Claim.DataSource = &sdk.Reference{Kind: o.content.origin.Kind, Name: o.content.origin.Name}
	}
	if o.attributes != nil {
		in.Claim.VolumeAttributesClassName = &o.attributes.Name
	}
	if o.node != nil {
		in.Node = new(view.Meta(o.node))
	}
	return in
}
