package serviceip

import (
	"context"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	cidrFinalizer = "networking.k8s.io/service-cidr-finalizer"
	// cidrGrace gives every API server time to stop allocating from a range before its finalizer is removed.
	cidrGrace = 10 * time.Second
)

func (c *Controller) queueAllCIDRs() {
	for _, cidr := range c.cidrs.List() {
		c.cidrQueue.Add(cidr.Name)
	}
}

// queueTerminatingCIDRs queues the ServiceCIDRs that are being deleted.
func (c *Controller) queueTerminatingCIDRs() {
	for _, cidr := range c.cidrs.List() {
		if cidr.DeletionTimestamp != nil {
			c.cidrQueue.Add(cidr.Name)
		}
	}
}

// reconcileCIDR does the stock controller's work for one ServiceCIDR:
//  1. If it is not being deleted, add the finalizer and set it Ready.
//  2. If IPAddresses still depend on it, set it not Ready.
//  3. Otherwise wait for cidrGrace, confirm with a live read, and remove the finalizer.
func (c *Controller) reconcileCIDR(ctx context.Context, name string) (_ kube.Result, err error) {
	cidr := c.cidrs.Get(name)
	if cidr == nil {
		delete(c.deletions, name)
		return kube.Result{}, nil
	}
	defer func() {
		if apierrors.IsNotFound(err) {
			err = nil
		}
	}()

	client := c.host.Client.NetworkingV1().ServiceCIDRs()
	hasFinalizer := slices.Contains(cidr.Finalizers, cidrFinalizer)
	if cidr.DeletionTimestamp == nil {
		if !hasFinalizer {
			err := kube.Patch(ctx, client, name, kube.MetaPatch{ResourceVersion: cidr.ResourceVersion, AddFinalizers: []string{cidrFinalizer}})
			return kube.Result{}, c.host.ReportRefusal(cidr, "add the finalizer", err)
		}
		return kube.Result{}, c.setReady(ctx, cidr, metav1.Condition{Status: metav1.ConditionTrue, Message: "Kubernetes Service CIDR is ready"})
	}

	end := c.deletionSeen(cidr).Add(cidrGrace)
	if isNeeded(name, c.cidrs.List(), c.addresses.List()) {
		return kube.Result{}, c.setReady(ctx, cidr, metav1.Condition{
			Status: metav1.ConditionFalse, Reason: networkingv1.ServiceCIDRReasonTerminating,
			Message: "IPAddresses still depend on this ServiceCIDR; delete their Services, or create another that covers them",
		})
	}

	if c.host.Clock.Now().Before(end) {
		return c.host.At(end), nil
	} else if !hasFinalizer {
		return kube.Result{}, nil
	}
	live, err := Read(ctx, c.host.Client)
	if err != nil || isNeeded(name, live.cidrs, live.addresses) {
		return kube.Result{After: cidrGrace}, err
	}
	err = kube.Patch(ctx, client, name, kube.MetaPatch{UID: cidr.UID, RemoveFinalizers: []string{cidrFinalizer}})
	return kube.Result{}, c.host.ReportRefusal(cidr, "remove the finalizer", err)
}

// deletion is when this replica first saw that a ServiceCIDR is being deleted.
type deletion struct {
	uid  types.UID
	seen time.Time
}

// deletionSeen returns when this replica first saw the deletion. It is used in place
// of the deletionTimestamp, which is on the API server's clock.
func (c *Controller) deletionSeen(cidr *networkingv1.ServiceCIDR) time.Time {
	if c.deletions[cidr.Name].uid != cidr.UID {
		c.deletions[cidr.Name] = deletion{uid: cidr.UID, seen: c.host.Clock.Now()}
	}
	return c.deletions[cidr.Name].seen
}

// isNeeded reports whether an IPAddress depends on the named ServiceCIDR. Another one that is also being deleted does not count.
func isNeeded(name string, cidrs []*networkingv1.ServiceCIDR, addresses []*networkingv1.IPAddress) bool {
	ours := networksOf(slices.DeleteFunc(slices.Clone(cidrs), func(c *networkingv1.ServiceCIDR) bool { return c.Name != name }))
	staying := networksOf(slices.DeleteFunc(slices.Clone(cidrs), func(c *networkingv1.ServiceCIDR) bool { return c.DeletionTimestamp != nil }))
	return slices.ContainsFunc(addresses, func(ip *networkingv1.IPAddress) bool {
		s, ok := addressSlot(ip.Name)
		return ok && isManaged(ip) && covers(ours, s) && !covers(staying, s)
	})
}

func covers(networks []*network, s slot) bool {
	return slices.ContainsFunc(networks, func(n *network) bool { return n.has(s) })
}

func (c *Controller) setReady(ctx context.Context, cidr *networkingv1.ServiceCIDR, ready metav1.Condition) error {
	ready.Type = networkingv1.ServiceCIDRConditionReady
	ready.LastTransitionTime = metav1.NewTime(c.host.Clock.Now())
	if meta.IsStatusConditionPresentAndEqual(cidr.Status.Conditions, ready.Type, ready.Status) {
		return nil
	}
	precondition := kube.MetaPatch{ResourceVersion: cidr.ResourceVersion}
	status := networkingv1.ServiceCIDRStatus{Conditions: []metav1.Condition{ready}}
	_, err := kube.PatchStatus(ctx, c.host.Client.NetworkingV1().ServiceCIDRs(), cidr.Name, precondition, status)
	return c.host.ReportRefusal(cidr, "set the Ready condition", err)
}
