package e2e

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/test/controlplane"
)

func stockAtWork(controller string, value int) string {
	return fmt.Sprintf(`trimtab_stock_controller_at_work{controller=%q} %d`, controller, value)
}

func TestTheWritesOfAStockControllerLeftOnAreNoticed(t *testing.T) {
	t.Parallel()
	w := ownWorld(t)
	startStock := func() *controlplane.Process {
		process, err := w.cluster.StartControllerManager(w.ctx,
			[]string{"cronjob-controller", "node-ipam-controller", "node-lifecycle-controller", "taint-eviction-controller"},
			"--allocate-node-cidrs", "--cluster-cidr=10.244.0.0/16", "--node-monitor-grace-period=1h", "--node-startup-grace-period=1h")
		w.must(err)
		return process
	}
	// work gives each controller something to write, and waits until somebody has.
	work := func(name string) {
		// A kubelet gives its node labels. The API server records no field manager for an object that is created with no field.
		create(w, w.client.CoreV1().Nodes(), &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: name, Labels: files{corev1.LabelHostname: name}}})
		w.podRanges(name)
		w.kubectl("", "cordon", name)
		w.until("the node is tainted", func() bool {
			return slices.ContainsFunc(get(w, w.client.CoreV1().Nodes(), name).Spec.Taints, func(taint corev1.Taint) bool {
				return taint.Key == corev1.TaintNodeUnschedulable
			})
		})
		w.cronJob(name)
		slot := latestYearlySlot(time.UTC)
		w.setLastSchedule(name, slot.AddDate(-1, 0, 0))
		w.eventually(func() error {
			return errorOf(w.client.BatchV1().Jobs(w.name).Get(w.ctx, slotName(name, slot), metav1.GetOptions{}))
		})
	}
	replaced := []string{"cronjob", "eviction", "node-ipam"}

	// Neither what stock wrote before it was turned off nor the engine's own writes count.
	stock := startStock()
	work("before")
	stock.Kill()
	e := w.engine("--controllers=", "--replace=cronjob,eviction,node-ipam", "--cluster-cidr=10.244.0.0/16", "--node-startup-grace-period=1h")
	for _, controller := range replaced {
		e.awaitController(controller)
	}
	w.kubectl("", "label", "node", "before", "a=b")
	work("alone")
	e.awaitIdle("cronjob_stock_writes", "eviction_stock_writes", "node-ipam_stock_writes")
	for _, controller := range replaced {
		e.awaitMetric(stockAtWork(controller, 0))
	}

	// The engine's writes are refused, so that stock wins every race.
	w.denyEngineWrites("UPDATE", "nodes")
	w.denyEngineWrites("CREATE", "jobs")
	startStock()
	work("both")
	for _, controller := range replaced {
		e.awaitMetric(stockAtWork(controller, 1))
	}
	w.awaitEvent("default", "both", "StockControllerAtWork", "gave a pod range to Node both", "add -node-ipam-controller to")
	w.awaitEvent(w.name, slotName("both", latestYearlySlot(time.UTC)), "StockControllerAtWork", "created Job")
	w.until("the commands say so", func() bool { return strings.Count(w.cli(0, "status").stderr, "is at work") == len(replaced) })
	w.contains(w.cli(1, "doctor").stdout, "the stock eviction controller is at work",
		"add -node-lifecycle-controller,-taint-eviction-controller to")

	// An engine that starts later sees an eviction, where stock has nothing else to write.
	w.must(e.Stop())
	w.readyPod("evicted", "both")
	e = w.engine("--controllers=", "--replace=eviction", "--node-startup-grace-period=1h")
	e.awaitController("eviction")
	w.activateAnswer("eviction.pod", `{"never": true}`)
	w.kubectl("", "taint", "node", "both", "maintenance=yes:NoExecute")
	w.awaitEvent(w.name, "evicted", "StockControllerAtWork", "evicted Pod")
}
