package registry

import (
	"cmp"
	"context"
	"slices"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/trimtab/trimtab/engine/internal/loop"
)

// Listed is one ConfigMap of a module, as `engine status` shows it.
type Listed struct {
	Name      string `json:"name"`
	ConfigMap string `json:"configMap"`
	Point     string `json:"point"`
	State     State  `json:"state"`
	Observed  string `json:"observed"`
	Active    string `json:"active"`
	Message   string `json:"message"`
}

// List returns the modules in a namespace, by name.
func List(ctx context.Context, client kubernetes.Interface, namespace string) ([]Listed, error) {
	found, err := client.CoreV1().ConfigMaps(namespace).List(ctx, metav1.ListOptions{
		LabelSelector: "!" + loop.WorkLabel + "," + storeLabel + "!=" + storePart,
	})
	if err != nil {
		return nil, err
	}
	var entries []*entry
	madeFrom := map[string]*history{}
	for i := range found.Items {
		e := newEntry(&found.Items[i])
		if entries = append(entries, e); e.history != nil && len(e.history.Revisions) > 0 {
			madeFrom[e.history.Source] = e.history
		}
	}
	modules := []Listed{}
	for _, e := range entries {
		if h := madeFrom[e.Name]; e.module == "" && h != nil {
			e.module, e.point = h.Module, h.Revisions[0].Point
		}
		if e.module != "" {
			modules = append(modules, Listed{
				Name: e.module, ConfigMap: e.Name, Point: e.point,
				State: cmp.Or(e.status.State, Pending), Observed: e.status.Observed, Active: e.status.Active, Message: e.status.Message,
			})
		}
	}
	slices.SortStableFunc(modules, func(a, b Listed) int { return cmp.Compare(a.Name, b.Name) })
	return modules, nil
}

// Unlabelled returns the command that would make the named ConfigMap a module,
// if it holds code, or else nothing.
func Unlabelled(ctx context.Context, client kubernetes.Interface, namespace, name string) string {
	if cm, err := client.CoreV1().ConfigMaps(namespace).Get(ctx, name, metav1.GetOptions{}); err != nil || cm.Labels[pointLabel] != "" || !holdsModule(cm) {
		return ""
	}
	return "kubectl -n " + namespace + " label configmap " + name + " " + pointLabel + "=POINT"
}

// Running reports whether any engine has renewed its Lease in the namespace lately.
func Running(ctx context.Context, client kubernetes.Interface, namespace string, now time.Time) (bool, error) {
	found, err := client.CoordinationV1().Leases(namespace).List(ctx, metav1.ListOptions{LabelSelector: storeLabel + "=" + storeReplica})
	if err != nil {
		return false, err
	}
	for i := range found.Items {
		if now.Sub(newReplica(&found.Items[i]).renewed) < leaseDuration {
			return true, nil
		}
	}
	return false, nil
}
