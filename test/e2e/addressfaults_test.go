package e2e

import (
	"fmt"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	rbacv1 "k8s.io/api/rbac/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

// Kubernetes 1.34 accepts leading zeros and IPv4-mapped addresses. Later releases do so with this gate off.
const lenientAddresses = "--feature-gates=StrictIPCIDRValidation=false"

func (w *world) serviceCIDR(name, cidr string) {
	w.t.Helper()
	create(w, w.client.NetworkingV1().ServiceCIDRs(), &networkingv1.ServiceCIDR{
		ObjectMeta: named(name),
		Spec:       networkingv1.ServiceCIDRSpec{CIDRs: []string{cidr}},
	})
}

// addNodeAndAwaitRanges makes a node, and returns the pod ranges that it is given.
func (w *world) addNodeAndAwaitRanges(name string) string {
	w.t.Helper()
	create(w, w.client.CoreV1().Nodes(), &corev1.Node{ObjectMeta: named(name)})
	return w.podRanges(name)
}

func (w *world) podRanges(node string) (ranges string) {
	w.t.Helper()
	w.until(node+" has its ranges", func() bool {
		ranges = strings.Join(get(w, w.client.CoreV1().Nodes(), node).Spec.PodCIDRs, " ")
		return ranges != ""
	})
	return ranges
}

func TestAddressesOnUnusualInput(t *testing.T) {
	t.Parallel()
	root := ownWorld(t, dualStack, lenientAddresses)
	step := func(name string, run func(w *world)) { t.Run(name, func(t *testing.T) { run(root.in(t)) }) }

	// The API server's repair loop compares addresses as text, so it may delete the IPAddresses of the first step.
	root.denyWrites("DELETE", "ipaddresses",
		"request.userInfo.username == 'system:apiserver' && request.name in ['10.96.0.53', '10.96.0.54', 'fd00:96::ab']")

	step("the audit reads an address as the API server does", func(w *world) {
		addresses := w.client.NetworkingV1().IPAddresses()
		w.expectAllocation("10.96.0.053", "create", "zeros", "clusterIP: 10.96.0.053")
		w.expectAllocation("::ffff:10.96.0.54", "create", "mapped", "clusterIP: '::ffff:10.96.0.54'")
		w.expectAllocation("FD00:96:0:0:0:0:0:00AB", "create", "long", "clusterIP: 'FD00:96:0:0:0:0:0:00AB'")
		w.contains(w.cli(0, "ips", "--audit-grace=1ns").stdout, "findings: 0")

		kept := get(w, addresses, "10.96.0.53")
		create(w, addresses, &networkingv1.IPAddress{
			ObjectMeta: metav1.ObjectMeta{Name: "10.96.2.2", Labels: kept.Labels},
			Spec: networkingv1.IPAddressSpec{
				ParentRef: &networkingv1.ParentReference{Resource: "services", Namespace: w.name, Name: "zz-never-stored"},
			},
		})
		e := w.engine("--controllers=service-ip", "--audit-grace=1s", "--repair")
		awaitGone(w, addresses, "10.96.2.2")
		e.awaitMetric(`trimtab_ipam_repairs_total{type="Leaked"} 1`)
		equal(w, "the IPAddress in use", kept.UID, get(w, addresses, "10.96.0.53").UID)
	})

	step("a refused repair is reported", func(w *world) {
		w.expectAllocation("10.96.0.60", "create", "unrecorded", "clusterIP: 10.96.0.60")
		w.denyEngineWrites("CREATE", "ipaddresses")
		w.engine("--controllers=service-ip", "--audit-grace=1s", "--repair")
		w.must(w.client.NetworkingV1().IPAddresses().Delete(w.ctx, "10.96.0.60", metav1.DeleteOptions{}))
		w.awaitEvent(w.name, "unrecorded", "WriteRefused", denialMessage)
	})

	step("a refused finalizer is reported", func(w *world) {
		w.denyEngineWrites("UPDATE", "servicecidrs")
		w.engine("--controllers=service-ip", "--replace=service-ip")
		w.awaitEvent("default", "kubernetes", "WriteRefused", denialMessage)
	})

	step("the webhook's configuration follows its owner", func(w *world) {
		w.startStockControllers("garbage-collector-controller")
		roles, configurations := w.client.RbacV1().ClusterRoles(), w.client.AdmissionregistrationV1().MutatingWebhookConfigurations()
		owner := &rbacv1.ClusterRole{ObjectMeta: named("owner")}
		create(w, roles, owner)
		w.allow(rbacv1.PolicyRule{APIGroups: []string{rbacv1.GroupName}, Resources: []string{"clusterroles"}, Verbs: []string{"get"}})
		allow := w.denyEngineWrites("CREATE", "mutatingwebhookconfigurations")
		w.addressEngine("--webhook-owner=owner")
		w.put("service.ip", moduleAnswering("service.ip", lowestOfRanges("10.96.9.0/24")), "trimtab.dev/point", "service.ip")
		w.contains(w.awaitState("service.ip", "Unserved").Message, denialMessage)
		w.awaitEvent("default", configuration+".self-test."+w.home, "WriteRefused", denialMessage)
		allow()
		w.eventually(func() error { return errorOf(configurations.Get(w.ctx, configuration, metav1.GetOptions{})) })

		w.must(roles.Delete(w.ctx, owner.Name, metav1.DeleteOptions{}))
		awaitGone(w, configurations, configuration)
		successor := create(w, roles, owner)
		w.until("the new role owns the configuration", func() bool {
			found, err := configurations.Get(w.ctx, configuration, metav1.GetOptions{})
			return err == nil && found.OwnerReferences[0].UID == successor.UID
		})
	})

	e := root.addressEngine("--audit-grace=1s")
	root.activateAnswer("service.ip", lowestOfRanges("10.96.8.0/24", "fd00:96::800/120"))

	step("the webhook reads an address as the API server does", func(w *world) {
		for i, c := range [][2]string{
			{"clusterIP: 10.96.0.055", "10.96.0.55 is outside"},
			{"clusterIP: '::ffff:10.96.0.56'", "10.96.0.56 is outside"},
			{"clusterIP: '::FFFF:a60:39'", "10.96.0.57 is outside"},
			{"clusterIP: 'FD00:96:0:0:0:0:0:00AC'", "fd00:96::ac is outside"},
			{"ipFamilyPolicy: RequireDualStack, clusterIP: 'fd00:96::810', clusterIPs: ['fd00:96::810', 010.096.000.058]", "10.96.0.58 is outside"},
		} {
			w.expectServiceRefused(c[1], "create", fmt.Sprint("outside-", i), c[0])
		}
		w.expectAllocation("10.96.8.077 fd00:96::801", "create", "inside", "ipFamilyPolicy: RequireDualStack, clusterIP: 10.96.8.077")
	})

	step("the audit skips what the webhook skips", func(w *world) {
		for _, namespace := range []string{"kube-system", w.home} {
			create(w, w.client.CoreV1().Services(namespace), service(corev1.ServiceTypeClusterIP, 1))
		}
		// Findings are reported in no fixed order, so a second one shows that the first pass has ended.
		for i := range 2 {
			name, address := fmt.Sprint("moved-", i), fmt.Sprint("10.96.8.", 254-i)
			w.expectAllocation(address, "create", name, "clusterIP: "+address)
			w.activateAnswer("service.ip", lowestOfRanges(fmt.Sprint("10.96.8.1-10.96.8.", 253-i)))
			w.awaitEvent(w.name, name, "OutsidePool")
		}
		for _, namespace := range []string{"kube-system", w.home} {
			equal(w, "a finding in "+namespace, false, strings.Contains(e.Log(), "type=OutsidePool namespace="+namespace+" "))
		}
	})

	step("the audit asks a skipped module again", func(w *world) {
		module := files{"policy.rego": "package service.ip\n\nanswer := {\"error\": \"down\"}\n", "module.yaml": "onError: skip"}
		w.activate("failing", module, "trimtab.dev/point", "service.ip")
		services, err := w.client.CoreV1().Services("").List(w.ctx, metav1.ListOptions{})
		w.must(err)
		// Nothing changes, so no more than a pass or two has any other cause.
		w.until("it has been asked in five passes", func() bool {
			return e.value(`trimtab_decisions_total{module="failing"`) >= float64(5*len(services.Items))
		})
		w.must(w.configMaps().Delete(w.ctx, "failing", metav1.DeleteOptions{}))
	})

	step("a range that the API server cannot allocate from is passed over", func(w *world) {
		w.serviceCIDR("too-wide", "fd00:97::/48")
		w.serviceCIDR("usable", "fd00:98::/112")
		w.activateAnswer("service.ip", lowestOfRanges("fd00:97::/112", "fd00:98::/112"))
		w.eventually(func() error { return errorOf(w.sendService("create", "v6", "ipFamilies: [IPv6]")) })
		equal(w, "the address", "fd00:98::1", get(w, w.services(), "v6").Spec.ClusterIP)
	})
}

func TestNodeRangesAreGivenAsUnderStock(t *testing.T) {
	t.Parallel()
	root := ownWorld(t, lenientAddresses)
	step := func(name string, run func(w *world)) {
		t.Run(name, func(t *testing.T) {
			w := root.in(t)
			w.kubectl("", "delete", "nodes", "--all")
			run(w)
		})
	}
	nodes := root.client.CoreV1().Nodes()
	bothSides := func(name string, flags []string, run func(w *world)) {
		step(name+", under stock", func(w *world) {
			process, err := w.cluster.StartControllerManager(w.ctx, []string{"node-ipam-controller"}, append(flags, "--allocate-node-cidrs")...)
			w.must(err)
			w.t.Cleanup(process.Kill)
			run(w)
		})
		step(name+", under the engine", func(w *world) {
			w.engine(append(flags, "--controllers=node-ipam", "--replace=node-ipam")...)
			run(w)
		})
	}

	bothSides("a freed range is used last", []string{"--cluster-cidr=10.244.0.0/22"}, func(w *world) {
		got := []string{w.addNodeAndAwaitRanges("a"), w.addNodeAndAwaitRanges("b"), w.addNodeAndAwaitRanges("c")}
		w.must(nodes.Delete(w.ctx, "a", metav1.DeleteOptions{}))
		got = append(got, w.addNodeAndAwaitRanges("d"), w.addNodeAndAwaitRanges("e"))
		equal(w, "the ranges", []string{"10.244.0.0/24", "10.244.1.0/24", "10.244.2.0/24", "10.244.3.0/24", "10.244.0.0/24"}, got)
	})

	flags := []string{
		"--cluster-cidr=10.244.000.0/16",
		"--node-cidr-mask-size=26",
		"--service-cluster-ip-range=10.244.0.0/24",
		"--allocate-node-cidrs=true",
		"--cidr-allocator-type=RangeAllocator",
	}
	bothSides("stock's flags", flags, func(w *world) {
		equal(w, "the range", "10.244.1.0/26", w.addNodeAndAwaitRanges("a"))
	})

	engineFlags := []string{"--controllers=node-ipam", "--replace=node-ipam", "--cluster-cidr=10.244.0.0/16"}
	step("every spelling of a range is taken", func(w *world) {
		for i, cidr := range []string{"10.244.000.0/24", "::ffff:10.244.1.0/120", "10.244.2.9/24"} {
			create(w, nodes, &corev1.Node{ObjectMeta: named(fmt.Sprint("old-", i)), Spec: corev1.NodeSpec{PodCIDRs: []string{cidr}}})
		}
		w.engine(engineFlags...)
		equal(w, "the range", "10.244.3.0/24", w.addNodeAndAwaitRanges("new"))
	})

	step("a ServiceCIDR that the cache lacks is avoided", func(w *world) {
		p := w.proxy()
		w.engine(append(engineFlags, p.flag)...)
		defer p.stall("servicecidrs")()
		w.serviceCIDR("unseen", "10.244.0.0/24")
		equal(w, "the range", "10.244.1.0/24", w.addNodeAndAwaitRanges("new"))
	})

	step("a refused range is reported", func(w *world) {
		allow := w.denyEngineWrites("UPDATE", "nodes")
		w.engine(engineFlags...)
		create(w, nodes, &corev1.Node{ObjectMeta: named("denied")})
		w.awaitEvent("default", "denied", "CIDRAssignmentFailed", denialMessage)
		allow()
		w.podRanges("denied")
	})
}
