# What a driver's makers would grant its csi-provisioner. examples/sidecar-swap leaves this out.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: disk-csi-provisioner
rules:
  - apiGroups: [""]
    resources: [persistentvolumes, persistentvolumeclaims, events]
    verbs: [get, list, watch, create, update, patch, delete]
  - apiGroups: ["", storage.k8s.io]
    resources: [nodes, csinodes, storageclasses, volumeattachments]
    verbs: [get, list, watch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: disk-csi-provisioner
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: disk-csi-provisioner}
subjects:
  - {kind: ServiceAccount, name: disk-csi-controller, namespace: kube-system}
