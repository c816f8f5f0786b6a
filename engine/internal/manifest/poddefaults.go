package manifest

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/labels"
	resourcehelper "k8s.io/component-helpers/resource"
	"k8s.io/utils/ptr"

	"github.com/trimtab/trimtab/engine/internal/kube"
)

// defaultTolerationSeconds is the default of two of the API server's flags, which cannot be read through the API.
const defaultTolerationSeconds = 300

func (d *defaulter) fillPod(ctx context.Context, pod *corev1.Pod) error {
	for _, container := range containersOf(pod) {
		addMissing(&container.Resources.Requests, container.Resources.Limits)
		for i := range container.Ports {
			container.Ports[i].Protocol = cmp.Or(container.Ports[i].Protocol, corev1.ProtocolTCP)
		}
	}
	if whole := pod.Spec.Resources; whole != nil && len(whole.Limits) > 0 {
		sum := resourcehelper.AggregateContainerRequests(pod, resourcehelper.PodResourcesOptions{})
		maps.DeleteFunc(sum, func(name corev1.ResourceName, _ resource.Quantity) bool { return !isCompute(name) })
		addMissing(&whole.Requests, sum)
		addMissing(&whole.Requests, whole.Limits)
	}
	for i := range pod.Spec.Volumes {
		if source := &pod.Spec.Volumes[i].VolumeSource; *source == (corev1.VolumeSource{}) {
			source.EmptyDir = &corev1.EmptyDirVolumeSource{}
		}
	}

	// These come in the order of the admission plugins.
	if err := d.applyLimitRanges(ctx, pod); err != nil {
		return err
	}
	if err := d.fillPriorityClass(ctx, pod); err != nil {
		return err
	}
	addDefaultTolerations(pod)
	if err := d.applyRuntimeClass(ctx, pod); err != nil {
		return err
	}

	pod.Status.Phase = cmp.Or(pod.Status.Phase, corev1.PodPending)
	if pod.Status.PodIP != "" && pod.Status.PodIPs == nil {
		pod.Status.PodIPs = []corev1.PodIP{{IP: pod.Status.PodIP}}
	}
	// Quotas tell only this class from the others.
	if isBestEffort(pod) {
		pod.Status.QOSClass = corev1.PodQOSBestEffort
	}
	return nil
}

func containersOf(pod *corev1.Pod) (all []*corev1.Container) {
	for _, containers := range [][]corev1.Container{pod.Spec.InitContainers, pod.Spec.Containers} {
		for i := range containers {
			all = append(all, &containers[i])
		}
	}
	return all
}

func addMissing(to *corev1.ResourceList, from corev1.ResourceList) {
	for name, amount := range from {
		if _, has := (*to)[name]; has {
			continue
		}
		if *to == nil {
			*to = corev1.ResourceList{}
		}
		(*to)[name] = amount
	}
}

func isCompute(name corev1.ResourceName) bool {
	return name == corev1.ResourceCPU || name == corev1.ResourceMemory
}

func isBestEffort(pod *corev1.Pod) bool {
	stated := []corev1.ResourceRequirements{ptr.Deref(pod.Spec.Resources, corev1.ResourceRequirements{})}
	for _, container := range containersOf(pod) {
		stated = append(stated, container.Resources)
	}
	return !slices.ContainsFunc(stated, func(r corev1.ResourceRequirements) bool {
		return r.Requests.Cpu().Sign() > 0 || r.Requests.Memory().Sign() > 0 || r.Limits.Cpu().Sign() > 0 || r.Limits.Memory().Sign() > 0
	})
}

func (d *defaulter) applyLimitRanges(ctx context.Context, pod *corev1.Pod) error {
	ranges, err := list(ctx, d, limitRanges())
	for _, limitRange := range ranges {
		for _, item := range limitRange.Spec.Limits {
			if limitRange.Namespace != pod.Namespace || item.Type != corev1.LimitTypeContainer {
				continue
			}
			// A LimitRange that is a manifest lacks its own defaults too.
			limits, requests := maps.Clone(item.Default), maps.Clone(item.DefaultRequest)
			addMissing(&limits, item.Max)
			addMissing(&requests, limits)
			addMissing(&requests, item.Min)
			for _, container := range containersOf(pod) {
				addMissing(&container.Resources.Limits, limits)
				addMissing(&container.Resources.Requests, requests)
			}
		}
	}
	return err
}

func (d *defaulter) fillPriorityClass(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.PriorityClassName != "" {
		return nil
	}
	classes, err := list(ctx, d, priorityClasses())
	for _, class := range classes {
		if class.GlobalDefault {
			pod.Spec.PriorityClassName = class.Name
		}
	}
	return err
}

func addDefaultTolerations(pod *corev1.Pod) {
	for _, key := range []string{corev1.TaintNodeNotReady, corev1.TaintNodeUnreachable} {
		covers := func(t corev1.Toleration) bool {
			return (t.Key == key || t.Key == "") && (t.Effect == corev1.TaintEffectNoExecute || t.Effect == "")
		}
		if !slices.ContainsFunc(pod.Spec.Tolerations, covers) {
			pod.Spec.Tolerations = append(pod.Spec.Tolerations, corev1.Toleration{
				Key:               key,
				Operator:          corev1.TolerationOpExists,
				Effect:            corev1.TaintEffectNoExecute,
				TolerationSeconds: new(int64(defaultTolerationSeconds)),
			})
		}
	}
}

func (d *defaulter) applyRuntimeClass(ctx context.Context, pod *corev1.Pod) error {
	if pod.Spec.RuntimeClassName == nil {
		return nil
	}
	class, err := kube.Fetch(ctx, d.cluster, runtimeClasses(), *pod.Spec.RuntimeClassName)
	if err != nil {
		return fmt.Errorf("read its RuntimeClass: %w", err)
	}
	if class.Overhead != nil {
		pod.Spec.Overhead = class.Overhead.PodFixed
	}
	if class.Scheduling != nil {
		pod.Spec.NodeSelector = labels.Merge(class.Scheduling.NodeSelector, pod.Spec.NodeSelector)
		pod.Spec.Tolerations = append(pod.Spec.Tolerations, class.Scheduling.Tolerations...)
	}
	return nil
}
