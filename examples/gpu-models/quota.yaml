apiVersion: v1
kind: Namespace
metadata:
  name: research
---
apiVersion: trimtab.dev/v1
kind: PolicyQuota
metadata:
  name: compute
  namespace: research
spec:
  hard:
    requests.nvidia.com/t4: "1"
    requests.nvidia.com/v100: "1"
