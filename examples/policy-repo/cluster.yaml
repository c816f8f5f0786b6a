# The objects that the scenarios share.
apiVersion: v1
kind: Namespace
metadata: {name: shop, labels: {tier: gold}}
---
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
  annotations: {storageclass.kubernetes.io/is-default-class: "true"}
provisioner: disk.example.com
parameters: {type: hdd}
---
apiVersion: v1
kind: Node
metadata: {name: node-1}
