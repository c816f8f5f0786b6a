apiVersion: v1
kind: Pod
metadata:
  generateName: t4-
  namespace: research
spec:
  nodeSelector:
    nvidia.com/gpu.product: Tesla-T4
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {nvidia.com/gpu: "1"}
