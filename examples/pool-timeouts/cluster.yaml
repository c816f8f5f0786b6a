# The playground has no kubelets, so these nodes are only objects.
apiVersion: v1
kind: Node
metadata:
  name: edge-1
  labels: {pool: edge}
status:
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Node
metadata:
  name: spot-1
  labels: {pool: spot}
status:
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-edge
  namespace: default
spec:
  nodeName: edge-1
  containers:
    - {name: app, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: v1
kind: Pod
metadata:
  name: on-spot
  namespace: default
spec:
  nodeName: spot-1
  containers:
    - {name: app, image: "registry.k8s.io/pause:3.10"}
