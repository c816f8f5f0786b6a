package kube

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/promauto"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
)

// StockController is one of kube-controller-manager's controllers.
type StockController struct {
	// Name is the one in kube-controller-manager's --controllers. That flag takes Alias too, if there is one.
	Name, Alias string
}

// Stock is the controllers of kube-controller-manager that one of the engine's replaces.
type Stock []StockController

// OffEntries returns the entries for kube-controller-manager's --controllers that turn them off.
func (s Stock) OffEntries() string {
	var entries []string
	for _, c := range s {
		entries = append(entries, "-"+c.Name)
	}
	return strings.Join(entries, ",")
}

// HowToStop tells an operator how to turn them off. It gives no whole value, which would turn on the others that are off.
func (s Stock) HowToStop() string {
	return "add " + s.OffEntries() + " to kube-controller-manager's --controllers, whose default is *"
}

// stockAlarm tells operators that a controller is in --replace although its stock counterpart runs.
type stockAlarm struct {
	host       *Host
	controller string
	howToStop  string
	atWork     prometheus.Gauge
}

func (h *Host) newStockAlarm(controller, howToStop string) *stockAlarm {
	atWork := promauto.With(h.Metrics).NewGauge(prometheus.GaugeOpts{
		Name:        "trimtab_stock_controller_at_work",
		Help:        "1 while the stock counterpart of a controller in --replace acts on its canary, or for an hour after it has written.",
		ConstLabels: prometheus.Labels{"controller": controller},
	})
	return &stockAlarm{host: h, controller: controller, howToStop: howToStop, atWork: atWork}
}

// raise takes the object that shows the stock controller's work, and a clause that says what follows from it.
func (a *stockAlarm) raise(evidence runtime.Object, consequence string) {
	message := fmt.Sprintf("the stock %[1]s controller is at work, %[2]s; %[3]s, or take %[1]s out of --replace",
		a.controller, consequence, a.howToStop)
	a.atWork.Set(1)
	a.host.Log.Error(message)
	a.host.Events.Event(evidence, corev1.EventTypeWarning, "StockControllerAtWork", message)
	a.host.problems.setStock(a.controller, message)
}

func (a *stockAlarm) clear() {
	a.atWork.Set(0)
	a.host.problems.setStock(a.controller, "")
}
