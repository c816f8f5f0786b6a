package eviction

import (
	"errors"
	"fmt"
	"math"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

// Options are the controller's settings. Most are kube-controller-manager's flags.
type Options struct {
	// Replace does the whole job of the node-lifecycle and taint-eviction controllers.
	Replace bool

	// Rate and SecondaryRate are in nodes a second.
	Rate, SecondaryRate float64
	LargeZone           int64
	UnhealthyShare      float64

	MonitorPeriod, MonitorGrace, StartupGrace time.Duration

	// AskAhead lists the taints, as key or key=value, that modules are asked about ahead of time, besides not-ready and unreachable.
	AskAhead []string
	// Backstop is how long past its deadline a disruption budget may hold a pod.
	Backstop time.Duration
}

func (o Options) validate() error {
	isRate := func(rate float64) bool { return rate >= 0 && !math.IsInf(rate, 0) }
	validRates := isRate(o.Rate) && isRate(o.SecondaryRate)
	validShare := isRate(o.UnhealthyShare) && o.UnhealthyShare <= 1
	validPeriods := o.MonitorPeriod > 0 && o.MonitorGrace > 0 && o.StartupGrace > 0
	switch {
	case !validRates || !validShare:
		return errors.New("--node-eviction-rate and --secondary-node-eviction-rate must be 0 or more, and --unhealthy-zone-threshold from 0 to 1")
	case !validPeriods || o.Backstop < time.Second:
		return errors.New("the --node-monitor and --node-startup periods must be positive, and --eviction-backstop at least 1s")
	}
	for _, taint := range o.taintsToAskAhead() {
		if validation.IsQualifiedName(taint.Key) != nil || validation.IsValidLabelValue(taint.Value) != nil {
			return fmt.Errorf("--eviction-taints has %q; want a taint's key, or key=value", strings.TrimSuffix(taint.ToString(), ":NoExecute"))
		}
	}
	return nil
}

// taintsToAskAhead returns the taints for which tolerations are raised ahead of time, beside stock.
func (o Options) taintsToAskAhead() (taints []corev1.Taint) {
	for _, text := range append([]string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable}, o.AskAhead...) {
		key, value, _ := strings.Cut(strings.TrimSuffix(text, ":NoExecute"), "=")
		taints = append(taints, corev1.Taint{Key: key, Value: value, Effect: corev1.TaintEffectNoExecute})
	}
	return taints
}
