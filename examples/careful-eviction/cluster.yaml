# The playground has no kubelets, so these nodes are only objects.
apiVersion: v1
kind: Node
metadata:
  name: worker-1
  labels: {}
status:
  conditions:
    - {type: Ready, status: "True"}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache
  namespace: default
spec:
  nodeName: worker-1
  volumes:
    - {name: data, emptyDir: {}}
  containers:
    - {name: app, image: "registry.k8s.io/pause:3.10"}
---
apiVersion: v1
kind: Pod
metadata:
  name: web
  namespace: default
spec:
  nodeName: worker-1
  containers:
    - {name: app, image: "registry.k8s.io/pause:3.10"}
