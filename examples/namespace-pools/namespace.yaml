apiVersion: v1
kind: Namespace
metadata:
  name: blue
  labels:
    pool: blue
