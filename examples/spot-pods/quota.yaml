apiVersion: v1
kind: Namespace
metadata:
  name: batch
---
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata:
  name: compute
  namespace: batch
spec:
  hard:
    requests.cpu: "1"
