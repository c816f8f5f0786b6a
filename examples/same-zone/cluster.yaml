# The playground has no kubelets, so these nodes and pods are only objects.
apiVersion: v1
kind: Namespace
metadata: {name: search}
---
apiVersion: v1
kind: Node
metadata:
  name: search-north
  labels: {topology.kubernetes.io/zone: north}
status:
  allocatable: {cpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: search-south
  labels: {topology.kubernetes.io/zone: south}
status:
  allocatable: {cpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Service
metadata:
  name: app
  namespace: search
  annotations:
    trimtab.dev/selector: app=search
    trimtab.dev/same-zone: "true"
spec:
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: search, labels: {app: search}}
spec: {nodeName: search-north, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: search, labels: {app: search}}
spec: {nodeName: search-south, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-2, namespace: search, labels: {app: search}}
spec: {nodeName: search-south, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-3, namespace: search, labels: {app: search}}
spec: {nodeName: search-south, containers: [{name: app, image: app}]}
