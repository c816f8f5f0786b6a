package serviceip

import (
	"context"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/controller/pool"
)

// Report is what `engine ips` shows.
type Report struct {
	Ranges   []RangeUse `json:"ranges"`
	Findings []Finding  `json:"findings"`
}

// RangeUse is one range of a ServiceCIDR.
type RangeUse struct {
	Name       string         `json:"name"`
	CIDR       string         `json:"cidr"`
	Ready      bool           `json:"ready"`
	Size       float64        `json:"size"`
	Used       int            `json:"used"`
	Namespaces map[string]int `json:"namespaces"`
}

// Survey reads the cluster and returns a Report. It runs no module, so it takes the OutsidePool
// findings from the engine's Events. It omits leaks that are younger than grace.
// now must be on the API server's clock, since it is compared with creationTimestamps.
func Survey(ctx context.Context, client kubernetes.Interface, nodePorts pool.Span, grace time.Duration, now time.Time) (Report, error) {
	report := Report{Ranges: []RangeUse{}, Findings: []Finding{}}
	snap, err := Read(ctx, client)
	if err != nil {
		return report, err
	}
	for _, n := range networksOf(snap.cidrs) {
		use := RangeUse{Name: n.name, CIDR: n.prefix.String(), Ready: n.ready, Size: n.hosts.Size(), Namespaces: map[string]int{}}
		for _, ip := range snap.addresses {
			if s, ok := addressSlot(ip.Name); ok && n.has(s) && ip.Spec.ParentRef != nil {
				use.Used++
				use.Namespaces[ip.Spec.ParentRef.Namespace]++
			}
		}
		report.Ranges = append(report.Ranges, use)
	}

	for _, f := range snap.findings(nodePorts) {
		if !snap.isRecent(f, grace, now) {
			report.Findings = append(report.Findings, f)
		}
	}

	events, err := client.CoreV1().Events("").List(ctx, metav1.ListOptions{FieldSelector: "reason=" + outsideItsPool})
	if err != nil {
		return report, err
	}
	for _, e := range events.Items {
		value, _, _ := strings.Cut(e.Message, " ")
		f := Finding{
			Type:      outsideItsPool,
			Value:     value,
			Namespace: e.InvolvedObject.Namespace,
			Service:   e.InvolvedObject.Name,
			Message:   e.Message,
		}
		stillHasIt := func(s *corev1.Service) bool {
			return s.UID == e.InvolvedObject.UID && slices.ContainsFunc(slotsOf(s), func(has slot) bool { return has.String() == value })
		}
		if !slices.Contains(report.Findings, f) && slices.ContainsFunc(snap.services, stillHasIt) {
			report.Findings = append(report.Findings, f)
		}
	}
	return report, nil
}

// isRecent reports whether a finding's object is so new that the finding may be only a request in flight.
func (snap Snapshot) isRecent(f Finding, grace time.Duration, now time.Time) bool {
	switch f.Type {
	case leaked, wrongReference:
		return slices.ContainsFunc(snap.addresses, func(ip *networkingv1.IPAddress) bool {
			return ip.Name == f.Value && now.Sub(ip.CreationTimestamp.Time) < grace
		})
	case missing:
		return slices.ContainsFunc(snap.services, func(s *corev1.Service) bool {
			return s.UID == f.uid && now.Sub(s.CreationTimestamp.Time) < reclaimAfter
		})
	}
	return false
}
