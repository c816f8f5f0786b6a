package storage

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-logr/logr"
	corev1 "k8s.io/api/core/v1"
	storagev1 "k8s.io/api/storage/v1"
	csitranslation "k8s.io/csi-translation-lib"
)

func isLegacy(provisioner string) bool {
	return csitranslation.New().IsMigratableIntreePluginByName(provisioner)
}

// translate returns a legacy class as its CSI driver would have it, and any
// other class as it is.
func translate(class *storagev1.StorageClass) (*storagev1.StorageClass, error) {
	if !isLegacy(class.Provisioner) {
		return class, nil
	}
	class = class.DeepCopy()
	// The library picks between these keys by map order, and keeps the spaces in "a, b".
	zoneKeys := slices.DeleteFunc(slices.Sorted(maps.Keys(class.Parameters)), func(key string) bool { return !isZoneKey(key) })
	if len(zoneKeys) > 1 {
		return nil, errors.New("parameters " + strings.Join(zoneKeys, " and ") + " both give the zones; keep one")
	}
	for _, key := range zoneKeys {
		class.Parameters[key] = strings.Join(strings.FieldsFunc(class.Parameters[key], func(r rune) bool { return r == ',' || r == ' ' }), ",")
	}
	translated, err := csitranslation.New().TranslateInTreeStorageClassToCSI(logr.Discard(), class.Provisioner, class)
	if err != nil {
		return nil, fmt.Errorf("translate the legacy class: %w", err)
	}
	return translated, nil
}

func isZoneKey(key string) bool {
	return strings.EqualFold(key, "zone") || strings.EqualFold(key, "zones")
}

// allowedBy returns the topologies that a class allows, before any module edits it. If its parameters
// cannot be translated, they are ignored, because a module may still fix them or deny the claim.
func allowedBy(class *storagev1.StorageClass) []corev1.TopologySelectorTerm {
	for _, form := range []*storagev1.StorageClass{class, {Provisioner: class.Provisioner, AllowedTopologies: class.AllowedTopologies}} {
		if translated, err := translate(form); err == nil {
			return translated.AllowedTopologies
		}
	}
	return class.AllowedTopologies
}

// inTreeForm translates a CSI volume to the in-tree form, in which the volumes of a legacy class are stored.
func inTreeForm(pv *corev1.PersistentVolume) (*corev1.PersistentVolume, error) {
	translated, err := csitranslation.New().TranslateCSIPVToInTree(pv)
	if err != nil {
		// The library prints the whole object before the cause.
		parts := strings.Split(err.Error(), ". Error:")
		return nil, fmt.Errorf("the driver's volume has no in-tree form: %s", parts[len(parts)-1])
	}
	return translated, nil
}

// handleOf returns the backend that a volume is on, and its id there. Both are
// empty for a kind of volume that no backend makes.
func handleOf(pv *corev1.PersistentVolume) (backend, id string) {
	if translator := csitranslation.New(); translator.IsPVMigratable(pv) {
		if translated, err := translator.TranslateInTreePVToCSI(logr.Discard(), pv); err == nil {
			pv = translated
		}
	}
	switch {
	case pv.Spec.CSI != nil:
		return pv.Spec.CSI.Driver, pv.Spec.CSI.VolumeHandle
	case pv.Spec.HostPath != nil:
		return hostpathName, pv.Spec.HostPath.Path
	}
	return "", ""
}
