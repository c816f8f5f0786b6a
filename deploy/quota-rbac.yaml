# What the quota controller needs, besides ConfigMaps and Leases in its own
# namespace. Bind the ClusterRole trimtab-quota with a ClusterRoleBinding, and
# trimtab-quota-home with a RoleBinding in the engine's namespace.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-quota
rules:
  - apiGroups: [trimtab.dev]
    resources: [policyquotas]
    verbs: [list, watch]
  - apiGroups: [trimtab.dev]
    resources: [policyquotas/status]
    verbs: [update]
  # Add a rule like this one for each other kind that a quota counts.
  - apiGroups: [""]
    resources: [namespaces, pods, services, persistentvolumeclaims]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [validatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, delete]
  # Only for --replace=quota.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [resourcequotas/status]
    verbs: [patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-quota-home
rules:
  # The webhooks' certificate authority.
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, list, watch, create, update]
  # The canary of --replace=quota.
  - apiGroups: [""]
    resources: [resourcequotas]
    verbs: [get, create, delete]
