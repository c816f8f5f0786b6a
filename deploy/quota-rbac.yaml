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
  # Add each other kind that a quota counts, such as secrets. Until then, creating one is refused.
  - apiGroups: [""]
    resources: [namespaces, pods, services, persistentvolumeclaims, configmaps, replicationcontrollers]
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
---
# Lets whoever can see a namespace's ResourceQuotas see its PolicyQuotas. It needs no binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-quota-view
  labels:
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
  - apiGroups: [trimtab.dev]
    resources: [policyquotas]
    verbs: [get, list, watch]
