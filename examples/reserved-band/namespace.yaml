apiVersion: v1
kind: Namespace
metadata:
  name: infra
  labels:
    trimtab.dev/reserved-addresses: "true"
