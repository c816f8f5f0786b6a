# The playground has no kubelets, so these nodes and pods are only objects.
apiVersion: v1
kind: Namespace
metadata: {name: ledger}
---
apiVersion: v1
kind: Node
metadata:
  name: ledger-north
  labels: {topology.kubernetes.io/zone: north}
status:
  allocatable: {cpu: "8"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: v1
kind: Service
metadata:
  name: app
  namespace: ledger
  annotations:
    trimtab.dev/selector: app=ledger
    trimtab.dev/active: role=primary
spec:
  ports: [{port: 80}]
---
apiVersion: v1
kind: Pod
metadata: {name: db-0, namespace: ledger, labels: {app: ledger, role: primary}}
spec: {nodeName: ledger-north, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-1, namespace: ledger, labels: {app: ledger, role: standby}}
spec: {nodeName: ledger-north, containers: [{name: app, image: app}]}
---
apiVersion: v1
kind: Pod
metadata: {name: db-2, namespace: ledger, labels: {app: ledger, role: standby}}
spec: {nodeName: ledger-north, containers: [{name: app, image: app}]}
