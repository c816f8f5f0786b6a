package doctor

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/spf13/pflag"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/sets"

	"github.com/trimtab/trimtab/engine/internal/app"
	"github.com/trimtab/trimtab/engine/internal/controller"
	"github.com/trimtab/trimtab/engine/internal/kube"
)

// manager is a kube-controller-manager that runs as a pod.
type manager struct {
	node string
	// controllers is its flag of that name.
	controllers []string
	// allocatesRanges is --allocate-node-cidrs, without which node-ipam-controller does nothing.
	allocatesRanges bool
}

func newManager(pod *corev1.Pod) manager {
	m := manager{node: pod.Spec.NodeName}
	flags := pflag.NewFlagSet(kube.ControllerManager, pflag.ContinueOnError)
	flags.SetOutput(io.Discard)
	flags.ParseErrorsAllowlist.UnknownFlags = true
	flags.StringSliceVar(&m.controllers, "controllers", []string{"*"}, "")
	flags.BoolVar(&m.allocatesRanges, "allocate-node-cidrs", false, "")
	container := pod.Spec.Containers[0]
	_ = flags.Parse(slices.Concat(container.Command, container.Args)) // A manager whose flags do not parse does not run.
	return m
}

// runs reports whether the manager runs a controller. The first entry that names it decides, and otherwise the entry *.
func (m manager) runs(c kube.StockController) bool {
	if c.Name == "node-ipam-controller" && !m.allocatesRanges {
		return false
	}
	for _, entry := range m.controllers {
		name, off := strings.CutPrefix(entry, "-")
		if name == c.Name || (name != "" && name == c.Alias) {
			return !off
		}
	}
	return slices.Contains(m.controllers, "*")
}

// without returns the value of --controllers that also turns off stock.
func (m manager) without(stock kube.Stock) string {
	entries := slices.Clone(m.controllers)
	for _, c := range stock {
		entries = slices.DeleteFunc(entries, func(entry string) bool { return entry == c.Name || entry == c.Alias })
		if !slices.Contains(entries, "-"+c.Name) {
			entries = append(entries, "-"+c.Name)
		}
	}
	return strings.Join(entries, ",")
}

// editManager returns the command that changes a manager's flags. kubeadm keeps the manager in this file, and the kubelet restarts it.
func editManager(node, change string) string {
	return fmt.Sprintf("ssh -t %s sudoedit /etc/kubernetes/manifests/kube-controller-manager.yaml   # %s", quote(node), change)
}

// checkStock looks for stock controllers that run although they are replaced, or are about to be.
// It asks the engines what they have seen, and reads the flags of kube-controller-manager where that is a pod.
func (e *checker) checkStock(ctx context.Context) (findings []Finding, _ error) {
	replaced, seen := e.replacements()
	if len(replaced) == 0 {
		return []Finding{ok("no stock controller is replaced")}, nil
	}
	byComponent := metav1.ListOptions{LabelSelector: "component=" + kube.ControllerManager}
	pods, err := e.host.Client.CoreV1().Pods(metav1.NamespaceSystem).List(ctx, byComponent)
	if err != nil {
		return nil, err
	}

	var stock kube.Stock
	var unseen []string
	for _, c := range app.Controllers() {
		if !replaced.Has(c.Name) {
			continue
		}
		stock = append(stock, c.Stock...)
		switch {
		case seen[c.Name] != "":
			findings = append(findings, problem(stopCommand(c), "%s", seen[c.Name]))
		case c.Stock == nil || len(pods.Items) == 0:
			unseen = append(unseen, c.Name)
		}
	}
	for i := range pods.Items {
		findings = append(findings, checkManager(newManager(&pods.Items[i]), stock))
	}
	if unseen != nil {
		findings = append(findings, unknown("the cluster does not show whether the stock counterpart of %s is off; no engine has seen it at work",
			strings.Join(unseen, ", ")))
	}
	return findings, nil
}

// replacements returns the controllers that are or will be in --replace, and the engines' messages about those whose counterpart works.
func (e *checker) replacements() (replaced sets.Set[string], seen map[string]string) {
	replaced = sets.New(e.planned...)
	seen = map[string]string{}
	for _, d := range e.deployedIn(e.host.Namespace) {
		replaced.Insert(d.Replaced...)
	}
	for _, r := range e.runningIn(e.host.Namespace) {
		for _, replica := range r.Replicas {
			replaced.Insert(app.ReplacedBy(replica)...)
			maps.Copy(seen, replica.StockProblems())
		}
	}
	return replaced, seen
}

func stopCommand(c controller.Descriptor) string {
	if c.Stock == nil {
		return "kubectl -n DRIVER-NAMESPACE edit deployment DRIVER   # remove the container csi-provisioner"
	}
	return editManager("CONTROL-PLANE-NODE", c.Stock.HowToStop())
}

func checkManager(m manager, stock kube.Stock) Finding {
	on := slices.DeleteFunc(slices.Clone(stock), func(c kube.StockController) bool { return !m.runs(c) })
	if len(on) == 0 {
		return ok("kube-controller-manager on %s runs no controller that is replaced", m.node)
	}
	var names []string
	for _, c := range on {
		names = append(names, c.Name)
	}
	fix := editManager(m.node, "set --controllers="+m.without(on))
	return problem(fix, "kube-controller-manager on %s still runs %s", m.node, strings.Join(names, ", "))
}
