package quota

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// keyWarnings names the keys of a quota that nothing can be charged to.
func (p *pass) keyWarnings(a *account) (warnings []string) {
	t := a.ledger.tariff
	for _, key := range slices.Sorted(maps.Keys(t.hard)) {
		k, charged := kindOf(key), a.ledger.sum[key]
		trouble, uncounted := a.problems[k]
		outside := slices.IndexFunc(t.scopes, func(s corev1.ScopedResourceSelectorRequirement) bool { return scopedKind(s.ScopeName) != k })
		switch {
		case trouble != "":
			warnings = append(warnings, trouble)
		case uncounted:
			warnings = append(warnings, fmt.Sprintf("%s matches nothing: the cluster has no such kind to count%s", key, didYouMean(likelyCount(k, p.kinds.names()))))
		case k != "" && outside >= 0:
			warnings = append(warnings, fmt.Sprintf("%s can never match: only %s can be in the scope %s", key, scopedKind(t.scopes[outside].ScopeName), t.scopes[outside].ScopeName))
		case k == pods && (bare(key) == corev1.ResourceCPU || bare(key) == corev1.ResourceMemory) && slices.ContainsFunc(t.scopes, isBestEffort):
			warnings = append(warnings, fmt.Sprintf("%s can never match, and refuses every pod in the scope: a BestEffort pod states no CPU or memory", key))
		case k != "" || !charged.IsZero():
		case slices.Contains(p.kinds.names(), kindName(key)):
			warnings = append(warnings, fmt.Sprintf("%s matches nothing: Kubernetes has no such key%s", key, didYouMean(countPrefix+string(key))))
		case likelyKey(key) != "":
			warnings = append(warnings, fmt.Sprintf("%s matches nothing: Kubernetes has no such key%s", key, didYouMean(likelyKey(key))))
		case !p.point.Active():
			warning := fmt.Sprintf("%s matches nothing: only a module can charge it, and none is loaded", key)
			if isExtended(string(key)) {
				warning += didYouMean(requestsPrefix + string(key))
			}
			warnings = append(warnings, warning)
		}
	}
	return slices.Compact(warnings)
}

// coverageWarnings names what a PolicyQuota counts and cannot enforce.
func (p *pass) coverageWarnings(a *account) (warnings []string) {
	for _, k := range a.ledger.counted {
		if !p.webhooks.Covers(k.GroupResource(), p.namespace.Name) {
			warnings = append(warnings, fmt.Sprintf("%s are counted and never refused here, since the control plane or the engine may need them to start", k.name))
		}
	}
	return warnings
}

// warn makes an Event of each warning that is new.
func (p *pass) warn(quota *corev1.ObjectReference, a *account, warnings []string) {
	for _, warning := range warnings {
		if !slices.Contains(a.warned, warning) {
			p.host.Events.Event(quota, corev1.EventTypeWarning, "IneffectiveKey", warning)
		}
	}
	a.warned = warnings
}

func isBestEffort(scope corev1.ScopedResourceSelectorRequirement) bool {
	return scope.ScopeName == corev1.ResourceQuotaScopeBestEffort
}

func didYouMean(key string) string {
	if key == "" {
		return ""
	}
	return "; did you mean " + key + "?"
}

// likelyCount guesses the key that was meant by count/ and a kind that does not exist.
func likelyCount(wrong kindName, kinds []kindName) string {
	if kindOf(corev1.ResourceName(wrong)) != "" {
		return string(wrong) // count/services.loadbalancers
	}
	resource := strings.ToLower(wrong.groupResource().Resource)
	var keys []string
	for _, k := range kinds {
		// The group is missing or wrong, or the name is singular.
		if known := k.groupResource().Resource; known == resource || known == resource+"s" {
			return string(k.countKey())
		}
		keys = append(keys, string(k))
	}
	if closest, near := suggest.Closest(string(wrong), keys); near {
		return countPrefix + closest
	}
	return ""
}

// likelyKey guesses the key of Kubernetes' that was meant, or returns nothing
// for what may well be a module's own.
func likelyKey(wrong corev1.ResourceName) string {
	text := string(wrong)
	if limited, ok := strings.CutPrefix(text, limitsPrefix); ok && kindOf(corev1.ResourceName(requestsPrefix+limited)) != "" {
		return requestsPrefix + limited // these have no limit to count
	}
	if class, rest, ok := strings.Cut(text, ".storageclass"); ok {
		if _, name, _ := strings.Cut(rest, "/"); strings.Contains(name, "storage") {
			return class + classInfix + string(corev1.ResourceRequestsStorage)
		}
		return class + classInfix + string(claims)
	}
	if prefix, rest, ok := strings.Cut(text, "."); ok && prefix == "request" && kindOf(corev1.ResourceName(requestsPrefix+rest)) != "" {
		return requestsPrefix + rest
	}
	if bare(wrong) == "gpu" {
		return requestsPrefix + "nvidia.com/gpu"
	}
	if strings.HasSuffix(text, "/gpu") {
		return requestsPrefix + text
	}
	if wrong == corev1.ResourceStorage {
		return string(corev1.ResourceRequestsStorage)
	}
	known := strings.Fields(`pods services services.loadbalancers services.nodeports persistentvolumeclaims requests.storage
		secrets configmaps replicationcontrollers resourcequotas`)
	for _, name := range []string{"cpu", "memory", "ephemeral-storage"} {
		known = append(known, name, requestsPrefix+name, limitsPrefix+name)
	}
	closest, _ := suggest.Closest(text, known)
	return closest
}
