apiVersion: v1
kind: Pod
metadata:
  generateName: v100-
  namespace: research
spec:
  nodeSelector:
    nvidia.com/gpu.product: Tesla-V100-SXM2-16GB
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        limits: {nvidia.com/gpu: "1"}
