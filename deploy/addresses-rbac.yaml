# What the service-ip and node-ipam controllers need, besides ConfigMaps and Leases
# in their own namespace, and the webhooks' Secret (trimtab-quota-home has that).
# Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-addresses
rules:
  - apiGroups: [""]
    resources: [services, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs, ipaddresses]
    verbs: [list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [admissionregistration.k8s.io]
    resources: [mutatingwebhookconfigurations]
    verbs: [get, list, watch, create, update, delete]
  # Only for --repair.
  - apiGroups: [networking.k8s.io]
    resources: [ipaddresses]
    verbs: [create, delete]
  # Only for --replace=service-ip.
  - apiGroups: [networking.k8s.io]
    resources: [servicecidrs, servicecidrs/status]
    verbs: [patch]
  # Only for --replace=node-ipam.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [list, watch, patch]
