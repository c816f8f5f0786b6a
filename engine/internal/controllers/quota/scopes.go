package quota

import (
	"slices"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

func scopesOf(spec *corev1.ResourceQuotaSpec) (all []corev1.ScopedResourceSelectorRequirement) {
	for _, name := range spec.Scopes {
		all = append(all, corev1.ScopedResourceSelectorRequirement{ScopeName: name, Operator: corev1.ScopeSelectorOpExists})
	}
	if spec.ScopeSelector != nil {
		all = append(all, spec.ScopeSelector.MatchExpressions...)
	}
	return all
}

// scopedKind is the only kind that can be in a scope.
func scopedKind(scope corev1.ResourceQuotaScope) kindName {
	if scope == corev1.ResourceQuotaScopeVolumeAttributesClass {
		return claims
	}
	return pods
}

func inScopes(obj metav1.Object, scopes []corev1.ScopedResourceSelectorRequirement) bool {
	return !slices.ContainsFunc(scopes, func(scope corev1.ScopedResourceSelectorRequirement) bool {
		switch obj := obj.(type) {
		case *kube.Pod:
			return !podInScope(obj.Common, scope)
		case *corev1.PersistentVolumeClaim:
			return scope.ScopeName != corev1.ResourceQuotaScopeVolumeAttributesClass || !selects(scope, attributesClasses(obj)...)
		}
		return true
	})
}

func podInScope(pod *corev1.Pod, scope corev1.ScopedResourceSelectorRequirement) bool {
	switch scope.ScopeName {
	case corev1.ResourceQuotaScopeTerminating:
		return pod.Spec.ActiveDeadlineSeconds != nil
	case corev1.ResourceQuotaScopeNotTerminating:
		return pod.Spec.ActiveDeadlineSeconds == nil
		// The API server sets the QoS class before validating admission, and it never changes.
	case corev1.ResourceQuotaScopeBestEffort:
		return pod.Status.QOSClass == corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopeNotBestEffort:
		return pod.Status.QOSClass != corev1.PodQOSBestEffort
	case corev1.ResourceQuotaScopePriorityClass:
		return selects(scope, pod.Spec.PriorityClassName)
	case corev1.ResourceQuotaScopeCrossNamespacePodAffinity:
		return looksAtOtherNamespaces(pod.Spec.Affinity)
	default:
		return false
	}
}

// selects reports whether any of an object's classes meets the scope. An empty
// name is no class.
func selects(scope corev1.ScopedResourceSelectorRequirement, classes ...string) bool {
	classes = slices.DeleteFunc(classes, func(name string) bool { return name == "" })
	listed := func(name string) bool { return slices.Contains(scope.Values, name) }
	switch scope.Operator {
	case corev1.ScopeSelectorOpIn:
		return slices.ContainsFunc(classes, listed)
	case corev1.ScopeSelectorOpNotIn:
		return len(classes) == 0 || slices.ContainsFunc(classes, func(name string) bool { return !listed(name) })
	case corev1.ScopeSelectorOpDoesNotExist:
		return len(classes) == 0
	default:
		return len(classes) > 0
	}
}

// attributesClasses returns the VolumeAttributesClasses that a claim has or is changing to.
func attributesClasses(claim *corev1.PersistentVolumeClaim) (names []string) {
	for _, name := range []*string{claim.Spec.VolumeAttributesClassName, claim.Status.CurrentVolumeAttributesClassName} {
		if name != nil {
			names = append(names, *name)
		}
	}
	if moving := claim.Status.ModifyVolumeStatus; moving != nil {
		names = append(names, moving.TargetVolumeAttributesClassName)
	}
	return names
}

func looksAtOtherNamespaces(affinity *corev1.Affinity) bool {
	if affinity == nil {
		return false
	}
	for _, rules := range []*corev1.PodAffinity{affinity.PodAffinity, (*corev1.PodAffinity)(affinity.PodAntiAffinity)} {
		if rules == nil {
			continue
		}
		terms := slices.Clone(rules.RequiredDuringSchedulingIgnoredDuringExecution)
		for _, preferred := range rules.PreferredDuringSchedulingIgnoredDuringExecution {
			terms = append(terms, preferred.PodAffinityTerm)
		}
		if slices.ContainsFunc(terms, func(t corev1.PodAffinityTerm) bool { return len(t.Namespaces) > 0 || t.NamespaceSelector != nil }) {
			return true
		}
	}
	return false
}
