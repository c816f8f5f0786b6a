apiVersion: v1
kind: Namespace
metadata:
  name: queue
---
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata:
  name: compute
  namespace: queue
spec:
  hard:
    pods: "5"
