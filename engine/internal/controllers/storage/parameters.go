package storage

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// reservedPrefix begins the parameters that are for the provisioner, not the driver.
const (
	reservedPrefix = "csi.storage.k8s.io/"
	fsTypeKey      = reservedPrefix + "fstype"
)

// secretUse is an operation that a class can give a Secret for.
type secretUse struct {
	name string
	// oldStem is the prefix of the deprecated parameter keys. It is empty if the use has none.
	oldStem string
}

func provisionerSecret() secretUse { return secretUse{"provisioner", "csiProvisioner"} }

func secretUses() []secretUse {
	return []secretUse{
		provisionerSecret(), {"controller-publish", "csiControllerPublish"}, {"node-stage", "csiNodeStage"}, {"node-publish", "csiNodePublish"},
		{"controller-expand", ""}, {"node-expand", ""}, {"controller-modify", ""},
	}
}

// isSecretKey reports whether a parameter affects which Secret is read.
func isSecretKey(key string) bool {
	stem, ok := strings.CutSuffix(strings.TrimSuffix(key, "space"), "SecretName")
	if ok && stem != "" {
		return slices.ContainsFunc(secretUses(), func(use secretUse) bool { return use.oldStem == stem })
	}
	return strings.HasPrefix(key, reservedPrefix) && strings.Contains(key, "secret-name")
}

// driverParameters returns the parameters without the reserved ones.
func driverParameters(parameters map[string]string) (map[string]string, error) {
	known := []string{fsTypeKey, reservedPrefix + "secret-name", reservedPrefix + "secret-namespace"}
	for _, use := range secretUses() {
		known = append(known, reservedPrefix+use.name+"-secret-name", reservedPrefix+use.name+"-secret-namespace")
	}
	passed := map[string]string{}
	for _, key := range slices.Sorted(maps.Keys(parameters)) {
		switch {
		case !strings.HasPrefix(key, reservedPrefix):
			passed[key] = parameters[key]
		case !slices.Contains(known, key):
			return nil, fmt.Errorf("parameter %s is unknown, and its prefix is reserved; %s", key, suggest.Hint(key, known))
		}
	}
	return passed, nil
}

func isFSTypeKey(key string) bool { return key == fsTypeKey || strings.EqualFold(key, "fstype") }

func fsTypeIn(parameters map[string]string) (string, error) {
	keys := slices.DeleteFunc(slices.Sorted(maps.Keys(parameters)), func(key string) bool { return !isFSTypeKey(key) })
	switch len(keys) {
	case 0:
		return "", nil
	case 1:
		return parameters[keys[0]], nil
	}
	return "", fmt.Errorf("parameters %s both give the file system; keep one", strings.Join(keys, " and "))
}

// resolve returns the Secret that the parameters name for a use, or nil.
func (use secretUse) resolve(
	parameters map[string]string, volume string, claim *corev1.PersistentVolumeClaim,
) (*corev1.SecretReference, error) {
	name, namespace, err := use.templates(parameters)
	if err != nil || name == "" {
		return nil, err
	}
	// Nothing that a claim's author sets may choose the namespace.
	tokens := map[string]string{"pv.name": volume, "pvc.namespace": claim.Namespace}
	ref := &corev1.SecretReference{}
	if ref.Namespace, err = expand(namespace, tokens, validation.IsDNS1123Label); err != nil {
		return nil, fmt.Errorf("the %s secret's namespace: %w", use.name, err)
	}
	tokens["pvc.name"] = claim.Name
	for key, value := range claim.Annotations {
		tokens["pvc.annotations['"+key+"']"] = value
	}
	if ref.Name, err = expand(name, tokens, validation.IsDNS1123Subdomain); err != nil {
		return nil, fmt.Errorf("the %s secret's name: %w", use.name, err)
	}
	return ref, nil
}

func (use secretUse) templates(parameters map[string]string) (name, namespace string, err error) {
	var given []string
	lookUp := func(key, oldKey string) string {
		for _, k := range []string{key, oldKey} {
			if _, ok := parameters[k]; ok && k != "" {
				given = append(given, k)
			}
		}
		return cmp.Or(parameters[key], parameters[oldKey])
	}
	stem := reservedPrefix + use.name + "-secret-"
	oldName, oldNamespace := "", ""
	if use.oldStem != "" {
		oldName, oldNamespace = use.oldStem+"SecretName", use.oldStem+"SecretNamespace"
	}
	name, namespace = lookUp(stem+"name", oldName), lookUp(stem+"namespace", oldNamespace)
	if given == nil {
		name, namespace = lookUp(reservedPrefix+"secret-name", ""), lookUp(reservedPrefix+"secret-namespace", "")
	}
	complete := len(given) == 2 && name != "" && namespace != ""
	if given != nil && !complete {
		return "", "", fmt.Errorf("the %s secret needs one name and one namespace, neither empty, and the class gives %s",
			use.name, strings.Join(given, ", "))
	}
	return name, namespace, nil
}

func expand(template string, tokens map[string]string, invalid func(string) []string) (string, error) {
	var err error
	text := os.Expand(template, func(token string) string {
		value, ok := tokens[token]
		if !ok {
			err = errors.Join(err, fmt.Errorf("${%s} has no value here", token))
		}
		return value
	})
	if err == nil && invalid(text) != nil {
		err = fmt.Errorf("%q gives %q, which is not a valid name", template, text)
	}
	return text, err
}
