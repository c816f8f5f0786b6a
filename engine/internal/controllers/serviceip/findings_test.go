package serviceip

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// The API server does not let most of these be set up, which is why they are faults.
func TestEachFaultIsFound(t *testing.T) {
	service := func(name, address string, port int32) *corev1.Service {
		return &corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Name: name},
			Spec: corev1.ServiceSpec{
				Type:       corev1.ServiceTypeNodePort,
				ClusterIPs: []string{address},
				Ports:      []corev1.ServicePort{{NodePort: port}, {NodePort: port}},
			},
		}
	}
	record := func(address, service, manager string) *networkingv1.IPAddress {
		return &networkingv1.IPAddress{
			ObjectMeta: metav1.ObjectMeta{Name: address, Labels: map[string]string{networkingv1.LabelManagedBy: manager}},
			Spec:       networkingv1.IPAddressSpec{ParentRef: new(parentFor("", service))},
		}
	}
	nodePorts, _ := ParseNodePorts("30000-30100")
	var got []string
	for _, f := range (Snapshot{
		cidrs: []*networkingv1.ServiceCIDR{{Spec: networkingv1.ServiceCIDRSpec{CIDRs: []string{"10.0.0.0/24"}}}},
		services: []*corev1.Service{
			service("a", "10.0.0.1", 30000), service("b", "None", 0), service("c", "10.0.0.3", 30001), service("d", "10.0.0.3", 30001),
			service("e", "10.0.0.5", 0), service("f", "10.0.0.6", 0), service("g", "10.0.1.7", 31000),
		},
		addresses: []*networkingv1.IPAddress{
			record("10.0.0.1", "a", apiServer), record("10.0.0.3", "c", apiServer),
			record("10.0.0.6", "a", apiServer), record("10.0.1.7", "g", apiServer),
			record("10.0.0.8", "h", apiServer), record("10.0.0.9", "i", "example.com"),
		},
	}).findings(nodePorts) {
		got = append(got, f.Service+" "+f.Value+" "+f.Type)
	}
	if diff := cmp.Diff([]string{
		"c 10.0.0.3 Duplicate", "c 30001 Duplicate", "d 10.0.0.3 Duplicate", "d 30001 Duplicate", "e 10.0.0.5 Missing",
		"f 10.0.0.6 WrongReference", "g 10.0.1.7 OutOfRange", "g 31000 OutOfRange", "h 10.0.0.8 Leaked",
	}, got); diff != "" {
		t.Error(diff)
	}
}
