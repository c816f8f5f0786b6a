# The playground has no kubelets, so these nodes and pods are only objects.
apiVersion: v1
kind: Namespace
metadata: {name: checkout}
---
apiVersion: v1
kind: Node
metadata:
  name: checkout-north
  labels: {topology.kubernetes.io/zone: north}
status:
  allocatable: {cpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Node
metadata:
  name: checkout-south
  labels: {topology.kubernetes.io/zone: south}
status:
  allocatable: {cpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Service
metadata:
  name: app
  namespace: checkout
  annotations:
    trimtab.dev/selector: app=checkout
spec:
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: web-0, namespace: checkout, labels: {app: checkout}}
spec: {nodeName: checkout-north, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-1, namespace: checkout, labels: {app: checkout}}
spec: {nodeName: checkout-south, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: web-2, namespace: checkout, labels: {app: checkout}}
spec: {nodeName: checkout-south, containers: [{name: app, image: app}]}
