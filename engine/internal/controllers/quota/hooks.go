package quota

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"

	"github.com/trimtab/trimtab/engine/internal/controller/view"
	"github.com/trimtab/trimtab/engine/internal/kube/admission"
)

const validatorName = "quota"

// controlPlane is a CEL condition that matches the control plane's requests. The control plane edits metadata
// to bind, adopt, orphan and finalize objects. An engine that is down must not block that.
const controlPlane = `(request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler'] ||
 request.userInfo.username.startsWith('system:serviceaccount:kube-system:'))`

// updateCondition returns a CEL condition that matches the updates that may change an object's price.
func updateCondition(k kindName) string {
	changed := func(paths ...string) string {
		for i, path := range paths {
			paths[i] = fmt.Sprintf("object.%[1]s != oldObject.%[1]s", path)
		}
		return "(" + strings.Join(paths, " || ") + ")"
	}
	annotations := func(of, other string) string {
		return fmt.Sprintf("%[1]s.metadata.?annotations.orValue({}).exists(k, !(k in ['%[3]s']) && "+
			"%[1]s.metadata.?annotations[?k] != %[2]s.metadata.?annotations[?k])",
			of, other, strings.Join(view.Hidden(), "', '"))
	}

	metadata := changed("metadata.?labels") + " || " + annotations("object", "oldObject") + " || " + annotations("oldObject", "object")
	spec := "false"
	switch k {
	case pods:
		metadata += " || " + changed("metadata.?ownerReferences")
		spec = "request.?subResource.orValue('') == 'resize' || " +
			changed("spec.?schedulingGates", "spec.?nodeSelector", "spec.?activeDeadlineSeconds")
	case services:
		spec = changed(
			"spec.?type",
			"spec.?allocateLoadBalancerNodePorts",
			"spec.?ports.orValue([]).size()",
			"spec.?ports.orValue([]).filter(p, has(p.nodePort)).size()",
		)
	case claims:
		spec = changed("spec.?resources", "spec.?storageClassName", "spec.?volumeAttributesClassName")
	case secrets:
		metadata = changed("metadata.?labels")
	}
	return fmt.Sprintf("%s || ((%s) && !has(oldObject.metadata.deletionTimestamp) && !%s)", spec, metadata, controlPlane)
}

type coverage struct {
	kind      kindName
	namespace string
}

// register makes the webhook cover what the PolicyQuotas count, and no more.
func (c *Controller) register(ctx context.Context) error {
	c.registering.Lock()
	defer c.registering.Unlock()
	quotas, known := c.policyQuotas.all()
	prices, devicesKnown := c.cachedPricing()
	if !known || !devicesKnown {
		return nil
	}

	covered := map[coverage]bool{}
	namespaces := map[kindName][]string{}
	for _, q := range quotas {
		for _, k := range prices.devices.kindsOf(q.Spec.Hard) {
			// Until discovery has been read, any kind may exist. A kind that was covered must stay covered.
			_, exists, sure := c.kinds.lookUp(k)
			mayExist := isWellFormed(k) && (!sure || mayBeDefined(k))
			if exists || mayExist {
				covered[coverage{k, q.Namespace}] = true
				namespaces[k] = append(namespaces[k], q.Namespace)
			}
		}
	}

	var hooks []admission.Hook
	for k, names := range namespaces {
		hook := admission.Hook{Resource: k.groupResource().WithVersion("*"), Namespaces: names, Update: updateCondition(k)}
		if k == pods {
			hook.Subresources = []string{"resize"}
		}
		if served, _, _ := c.kinds.lookUp(k); k == deviceClaims && served.Version == "v1" {
			hook.Resource.Version = served.Version
		}
		hooks = append(hooks, hook)
	}
	if err := c.webhooks.Register(ctx, validatorName, hooks); err != nil {
		return err
	}
	c.covered.Store(&covered)
	return nil
}

func isWellFormed(k kindName) bool {
	return validation.IsDNS1123Subdomain(string(k)+"."+validatorName+".trimtab.dev") == nil && k != "events" && k != "events.events.k8s.io"
}

// mayBeDefined reports whether a CustomResourceDefinition could add the kind at any moment.
// The webhook covers such a kind in advance, or its first objects would be admitted before discovery finds it.
func mayBeDefined(k kindName) bool {
	group := k.groupResource().Group
	return strings.Contains(group, ".") && !strings.HasSuffix(group, ".k8s.io")
}

// enforce returns once the webhook covers the kinds that a quota counts. The quota's status is
// written only after that, so a user who sees a limit in the status can rely on it.
func (c *Controller) enforce(ctx context.Context, namespace string, kinds []kindName) error {
	covered := c.covered.Load()
	needsCoverage := func(k kindName) bool {
		_, exists, _ := c.kinds.lookUp(k)
		mayExist := isWellFormed(k) && mayBeDefined(k)
		return !(*covered)[coverage{k, namespace}] && (exists || mayExist)
	}
	if covered == nil || slices.ContainsFunc(kinds, needsCoverage) {
		return c.register(ctx)
	}
	return nil
}
