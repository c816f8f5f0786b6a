# What the endpoints controller needs, besides ConfigMaps and Leases in its own
# namespace. Bind it with a ClusterRoleBinding.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-endpoints
rules:
  - apiGroups: [discovery.k8s.io]
    resources: [endpointslices]
    verbs: [list, watch, create, update, delete]
  - apiGroups: [""]
    resources: [services, pods, nodes, namespaces]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [get, list, watch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [""]
    resources: [services/finalizers]
    verbs: [update]
  # Only for --replace=endpoints. The Service is the canary, in the engine's namespace.
  - apiGroups: [""]
    resources: [endpoints]
    verbs: [create, update]
  - apiGroups: [""]
    resources: [services]
    verbs: [create, delete]
