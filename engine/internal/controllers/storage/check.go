package storage

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/trimtab/trimtab/engine/internal/suggest"
	"github.com/trimtab/trimtab/sdk"
)

// checkOffline is the part of the guard that needs only the input.
func checkOffline(in *sdk.StorageProvisionInput, answer *sdk.StorageProvisionAnswer) error {
	if err := checkFields(answer, in.Claim.RequestBytes); err != nil || answer.Backend != nil || len(in.Zones) == 0 {
		return err
	}
	return checkZonesAmong(answer.Zones, in.Zones)
}

// checkFields checks what does not depend on the backend.
func checkFields(answer *sdk.StorageProvisionAnswer, requestBytes int64) error {
	if size := answer.CapacityBytes; size != nil && *size < requestBytes {
		return fmt.Errorf("capacityBytes is %d, less than the %d that the claim asks for", *size, requestBytes)
	}
	if answer.ReclaimPolicy != nil {
		policy := corev1.PersistentVolumeReclaimPolicy(*answer.ReclaimPolicy)
		if policy != corev1.PersistentVolumeReclaimDelete && policy != corev1.PersistentVolumeReclaimRetain {
			return fmt.Errorf("reclaimPolicy is %q; want Delete or Retain", *answer.ReclaimPolicy)
		}
	}
	if slices.Contains(answer.MountOptions, "") {
		return errors.New("mountOptions has an empty option")
	}
	for _, key := range slices.Concat(answer.RemoveParameters, slices.Sorted(maps.Keys(answer.Parameters))) {
		if key == "" {
			return errors.New("a parameter's key is empty")
		}
		if strings.HasPrefix(strings.ToLower(key), reservedPrefix) || isSecretKey(key) {
			return fmt.Errorf("parameter %s is the class's alone to set", key)
		}
	}
	if answer.Zones != nil && len(answer.Zones) == 0 {
		return errors.New("zones is empty; leave it out to allow all, or deny the claim")
	}
	return nil
}

// check is the guard of storage.provision. It returns an error if a module's answer is not valid for this claim.
func (o *observed) check(answer *sdk.StorageProvisionAnswer) error {
	if err := checkFields(answer, o.requestBytes()); err != nil {
		return err
	}
	b, err := o.backendFor(answer)
	if err != nil {
		return err
	}

	// Blame the module only if the class is valid without its edits.
	if _, _, err := editedClass(o, b, answer); err != nil {
		_, _, uneditedErr := editedClass(o, b, &sdk.StorageProvisionAnswer{})
		if uneditedErr == nil {
			return err
		}
	}
	if answer.Zones == nil {
		return nil
	}
	return o.checkZones(b, answer.Zones)
}

func (o *observed) backendFor(answer *sdk.StorageProvisionAnswer) (*backend, error) {
	if answer.Backend == nil {
		return o.backend, nil
	}
	b := o.backends.byName[*answer.Backend]
	switch {
	case b == nil:
		hint := suggest.Hint(*answer.Backend, slices.Sorted(maps.Keys(o.backends.byName)))
		return nil, fmt.Errorf("this engine has no backend %q; %s", *answer.Backend, hint)
	case o.node != nil && b.node() != "" && b.node() != o.node.Name:
		return nil, fmt.Errorf("backend %s is on node %s, and the pod is going to %s", b.name, b.node(), o.node.Name)
	case !o.allowsNodeOf(b):
		return nil, fmt.Errorf("backend %s is on node %s, which the class does not allow", b.name, b.node())
	}
	return b, nil
}

func (o *observed) checkZones(b *backend, zones []string) error {
	places, err := o.preference(b)
	if err != nil {
		return nil //nolint:nilerr // the cluster's fault and not the module's, so the plan reports it
	}
	allowed := zonesOf(places)
	if allowed == nil {
		return fmt.Errorf("zones has %q, and backend %s has no zones", zones[0], b.name)
	}
	if err := checkZonesAmong(zones, allowed); err != nil {
		return err
	}
	if o.node != nil && !slices.Contains(zones, places[0].zone()) {
		return fmt.Errorf("zones lacks %q, where node %s is", places[0].zone(), o.node.Name)
	}
	return nil
}

func checkZonesAmong(zones, allowed []string) error {
	for _, zone := range zones {
		if !slices.Contains(allowed, zone) {
			return fmt.Errorf("zones has %q, and only %s are allowed", zone, strings.Join(allowed, ", "))
		}
	}
	return nil
}
