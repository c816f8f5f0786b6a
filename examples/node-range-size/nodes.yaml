apiVersion: v1
kind: Node
metadata:
  name: small-1
  labels: {size: small}
---
apiVersion: v1
kind: Node
metadata:
  name: large-1
  labels: {size: large}
