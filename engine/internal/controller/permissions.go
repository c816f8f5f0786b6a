package controller

import (
	"strings"

	rbacv1 "k8s.io/api/rbac/v1"
)

// Permissions are what a controller may do. The chart's roles are generated from them.
// Every engine may read namespaces and write Events, and keeps ConfigMaps and Leases in its own namespace.
type Permissions struct {
	// Always are granted in the whole cluster while the controller is on.
	Always []rbacv1.PolicyRule
	// Replacing are granted in the whole cluster while the controller is in --replace.
	Replacing []rbacv1.PolicyRule
	// Canary are granted in the engine's namespace while the controller is in --replace.
	Canary []rbacv1.PolicyRule
	// Preview are for those who run diff and explain. They can already read the usual kinds of the core group.
	Preview []rbacv1.PolicyRule
}

// Allow takes verbs and resources as lists with ", " between the items.
func Allow(verbs, group, resources string) rbacv1.PolicyRule {
	return rbacv1.PolicyRule{Verbs: strings.Split(verbs, ", "), APIGroups: []string{group}, Resources: strings.Split(resources, ", ")}
}
