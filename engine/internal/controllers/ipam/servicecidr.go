package ipam

import (
	"context"
	"slices"
	"time"

	networkingv1 "k8s.io/api/networking/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/types"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

const (
	cidrFinalizer = "networking.k8s.io/service-cidr-finalizer"
	// cidrGrace lets every API server stop allocating from a range before it goes.
	cidrGrace = 10 * time.Second
)

func (c *Services) keepAll(onlyTerminating bool) {
	for _, cidr := range c.allCIDRs() {
		if c.options.Replace && (!onlyTerminating || cidr.DeletionTimestamp != nil) {
			c.keeper.Add(cidr.Name)
		}
	}
}

// keep is the stock controller's job for one ServiceCIDR.
func (c *Services) keep(ctx context.Context, name string) (_ kube.Result, err error) {
	cidr, _ := c.cidrs.Get(name) // a lister's only error is NotFound
	if cidr == nil {
		delete(c.deletions, name)
		return kube.Result{}, nil
	}
	defer func() {
		if apierrors.IsNotFound(err) {
			err = nil
		}
	}()
	client, guarded := c.host.Client.NetworkingV1().ServiceCIDRs(), slices.Contains(cidr.Finalizers, cidrFinalizer)
	if cidr.DeletionTimestamp == nil {
		if !guarded {
			err := kube.Patch(ctx, client, name, kube.MetaPatch{ResourceVersion: cidr.ResourceVersion, AddFinalizers: []string{cidrFinalizer}})
			return kube.Result{}, c.host.ReportRefusal(cidr, "add the finalizer", err)
		}
		return kube.Result{}, c.setReady(ctx, cidr, metav1.Condition{Status: metav1.ConditionTrue, Message: "Kubernetes Service CIDR is ready"})
	}
	end := c.deletionSeen(cidr).Add(cidrGrace)
	cached, _ := c.addresses.List(labels.Everything()) // a lister's List does not fail
	if isNeeded(name, c.allCIDRs(), cached) {
		return kube.Result{}, c.setReady(ctx, cidr, metav1.Condition{
			Status: metav1.ConditionFalse, Reason: networkingv1.ServiceCIDRReasonTerminating,
			Message: "IPAddresses still depend on this ServiceCIDR; delete their Services, or create another that covers them",
		})
	}
	if c.host.Clock.Now().Before(end) {
		return c.host.At(end), nil
	} else if !guarded {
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

// deletionSeen stands in for the deletionTimestamp, which is on the API server's clock.
func (c *Services) deletionSeen(cidr *networkingv1.ServiceCIDR) time.Time {
	if c.deletions[cidr.Name].uid != cidr.UID {
		c.deletions[cidr.Name] = deletion{uid: cidr.UID, seen: c.host.Clock.Now()}
	}
	return c.deletions[cidr.Name].seen
}

// isNeeded does not count on another range that is going too.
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

func (c *Services) setReady(ctx context.Context, cidr *networkingv1.ServiceCIDR, ready metav1.Condition) error {
	ready.Type, ready.LastTransitionTime = networkingv1.ServiceCIDRConditionReady, metav1.NewTime(c.host.Clock.Now())
	if meta.IsStatusConditionPresentAndEqual(cidr.Status.Conditions, ready.Type, ready.Status) {
		return nil
	}
	_, err := kube.PatchStatus(ctx, c.host.Client.NetworkingV1().ServiceCIDRs(), cidr.Name, kube.MetaPatch{ResourceVersion: cidr.ResourceVersion},
		networkingv1.ServiceCIDRStatus{Conditions: []metav1.Condition{ready}})
	return c.host.ReportRefusal(cidr, "set the Ready condition", err)
}
