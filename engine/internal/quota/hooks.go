package quota

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/trimtab/trimtab/engine/internal/webhook"
)

const validatorName = "quota"

// controlPlane edits objects' metadata to bind, adopt, orphan and finish them,
// none of which a dead engine may hold up.
const controlPlane = `(request.userInfo.username in ['system:kube-controller-manager', 'system:kube-scheduler'] ||
 request.userInfo.username.startsWith('system:serviceaccount:kube-system:'))`

// updateCondition is true for an update that changes an input.
func updateCondition(k kindName) string {
	changed := func(paths ...string) string {
		for i, path := range paths {
			paths[i] = fmt.Sprintf("object.%[1]s != oldObject.%[1]s", path)
		}
		return "(" + strings.Join(paths, " || ") + ")"
	}
	metadata, spec := changed("metadata.?labels", "metadata.?annotations"), "false"
	switch k {
	case pods:
		metadata = changed("metadata.?labels", "metadata.?annotations", "metadata.?ownerReferences")
		spec = "request.?subResource.orValue('') == 'resize' || " + changed("spec.?schedulingGates", "spec.?nodeSelector", "spec.?activeDeadlineSeconds")
	case services:
		spec = changed("spec.?type", "spec.?ports", "spec.?allocateLoadBalancerNodePorts")
	case claims:
		spec = changed("spec.?resources", "spec.?storageClassName", "spec.?volumeAttributesClassName")
	case secrets:
		metadata = changed("metadata.?labels")
	}
	return fmt.Sprintf("%s || (%s && !has(oldObject.metadata.deletionTimestamp) && !%s)", spec, metadata, controlPlane)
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
	if !known {
		return nil
	}
	covered, namespaces := map[coverage]bool{}, map[kindName][]string{}
	for _, q := range quotas {
		for _, k := range kindsOf(q.Spec.Hard) {
			// Until discovery has spoken, a kind that was covered must stay so.
			if _, exists, sure := c.kinds.lookUp(k); exists || !sure {
				covered[coverage{k, q.Namespace}], namespaces[k] = true, append(namespaces[k], q.Namespace)
			}
		}
	}
	var hooks []webhook.Hook
	for k, names := range namespaces {
		hook := webhook.Hook{Resource: k.groupResource().WithVersion("*"), Namespaces: names, Update: updateCondition(k)}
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

// enforce returns once the webhook covers a quota. Its status is written only
// then, so whoever sees a limit there can rely on it.
func (c *Controller) enforce(ctx context.Context, q *policyQuota, counted []*kind) error {
	covered := c.covered.Load()
	if covered == nil || slices.ContainsFunc(counted, func(k *kind) bool { return !(*covered)[coverage{k.name, q.Namespace}] }) {
		return c.register(ctx)
	}
	return nil
}
