# The playground has no kubelets, so these nodes are only objects.
apiVersion: v1
kind: Node
metadata:
  name: south-1
  labels: {topology.kubernetes.io/zone: south}
status:
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: north-1
  labels: {topology.kubernetes.io/zone: north}
status:
  conditions:
    - {type: Ready, status: "Unknown"}
---
apiVersion: v1
kind: Node
metadata:
  name: north-2
  labels: {topology.kubernetes.io/zone: north}
status:
  conditions:
    - {type: Ready, status: "Unknown"}
