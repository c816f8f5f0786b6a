apiVersion: v1
kind: Namespace
metadata:
  name: shop-db
  labels:
    trimtab.dev/free-migrations: "true"
---
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata:
  name: compute
  namespace: shop-db
spec:
  hard:
    requests.cpu: "2"
