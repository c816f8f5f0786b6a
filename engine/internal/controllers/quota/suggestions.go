package quota

import (
	"regexp"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/suggest"
)

// suggester finds the key that a user probably meant when a quota key matches nothing. It makes
// many guesses, and offers only one that works in this cluster and in the quota's scopes.
type suggester struct {
	kinds  []kindName
	scopes []corev1.ScopedResourceSelectorRequirement
}

// likelyKey returns the best guess. It returns "" for a key that may be a module's own.
func (s suggester) likelyKey(wrong corev1.ResourceName) string {
	return s.firstThatWorks(s.guesses(string(wrong))...)
}

func (s suggester) firstThatWorks(keys ...string) string {
	if i := slices.IndexFunc(keys, s.works); i >= 0 {
		return keys[i]
	}
	return ""
}

// guesses returns the candidate keys, the most likely first.
func (s suggester) guesses(wrong string) (keys []string) {
	prefixes, stem := cutPrefixes(wrong)
	if strings.Contains(prefixes, countPrefix) {
		keys = append(keys, countPrefix+stem, strings.TrimPrefix(wrong, countPrefix), stem)
		return append(keys, s.countKeysLike(kindName(stem))...)
	}
	if class, rest, ok := strings.Cut(stem, ".storageclass"); ok {
		if _, name, _ := strings.Cut(rest, "/"); strings.Contains(name, "storage") {
			return []string{class + classInfix + string(corev1.ResourceRequestsStorage)}
		}
		return []string{class + classInfix + string(claims)}
	}

	if strings.HasPrefix(prefixes, "limit") {
		keys = append(keys, limitsPrefix+stem)
	}
	if prefixes != "" || stem == string(corev1.ResourceStorage) || strings.HasSuffix(stem, "/gpu") {
		keys = append(keys, requestsPrefix+stem, stem)
	}
	if stem == "gpu" {
		keys = append(keys, requestsPrefix+"nvidia.com/gpu")
	}
	closest, _ := suggest.Closest(wrong, fixedKeys())
	return append(keys, countPrefix+stem, closest)
}

// cutPrefixes splits off every leading count/, requests. and limits. It also accepts request. and limit.
func cutPrefixes(key string) (prefixes, stem string) {
	prefixes = keyPrefixes.FindString(key)
	return prefixes, key[len(prefixes):]
}

var keyPrefixes = regexp.MustCompile(`^(requests?\.|limits?\.|count/)*`)

// countKeysLike returns count/ keys for a kind whose group is missing or wrong, or whose name is singular or misspelt.
func (s suggester) countKeysLike(wrong kindName) (keys []string) {
	name := strings.ToLower(wrong.groupResource().Resource)
	var all []string
	for _, k := range s.kinds {
		if known := k.groupResource().Resource; known == name || known == name+"s" {
			keys = append(keys, string(k.countKey()))
		}
		all = append(all, string(k))
	}
	if closest, near := suggest.Closest(string(wrong), all); near {
		keys = append(keys, countPrefix+closest)
	}
	return keys
}

// fixedKeys returns the Kubernetes quota keys that do not contain the name of a class, a kind or a resource.
func fixedKeys() []string {
	keys := strings.Fields(`pods services services.loadbalancers services.nodeports persistentvolumeclaims requests.storage
		secrets configmaps replicationcontrollers resourcequotas`)
	for _, name := range []string{"cpu", "memory", "ephemeral-storage"} {
		keys = append(keys, name, requestsPrefix+name, limitsPrefix+name)
	}
	return keys
}

// works reports whether Kubernetes can charge some object under a key.
func (s suggester) works(text string) bool {
	key := corev1.ResourceName(text)
	k := kindOf(key)
	if !slices.Contains(s.kinds, k) || scopeConflict(key, s.scopes) != "" {
		return false
	}
	if key == k.countKey() || slices.Contains(fixedKeys(), text) {
		return true
	}
	if k != pods {
		domain, _, _ := strings.Cut(text, "/")
		return validation.IsDNS1123Subdomain(domain) == nil
	}
	name := strings.TrimPrefix(text, requestsPrefix)
	if size, ok := strings.CutPrefix(name, corev1.ResourceHugePagesPrefix); ok {
		_, err := resource.ParseQuantity(size)
		return err == nil
	}
	prefixes, _ := cutPrefixes(name)
	meantAsClass := strings.Contains(name, ".storageclass")
	return prefixes == "" && !meantAsClass && validation.IsQualifiedName(name) == nil
}

// countsUnderRequests is true for a key such as requests.count/pods. Kubernetes
// takes it for an extended resource, which no pod asks for.
func countsUnderRequests(key corev1.ResourceName) bool {
	return strings.HasPrefix(string(key), requestsPrefix+countPrefix)
}
