# All that the engine needs in place of csi-provisioner. In both bindings, name
# your driver's ServiceAccount.
apiVersion: v1
kind: Namespace
metadata:
  name: trimtab
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: trimtab-storage
rules:
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [persistentvolumeclaims]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [namespaces, nodes]
    verbs: [get, list, watch]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, csinodes, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattributesclasses]
    verbs: [get]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get]
  # A class with a provisioner secret also needs `get` on that Secret. The
  # driver's own roles have it, since csi-provisioner needed it too.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: trimtab-storage
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: trimtab-storage}
subjects:
  - {kind: ServiceAccount, name: disk-csi-controller, namespace: kube-system}
---
# Modules, their history and the intents are ConfigMaps.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: trimtab-storage
  namespace: trimtab
rules:
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list, watch, create, update, patch, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: trimtab-storage
  namespace: trimtab
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: trimtab-storage}
subjects:
  - {kind: ServiceAccount, name: disk-csi-controller, namespace: kube-system}
