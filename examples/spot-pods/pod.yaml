apiVersion: v1
kind: Pod
metadata:
  generateName: worker-
  namespace: batch
spec:
  nodeSelector:
    karpenter.sh/capacity-type: spot
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "1"}
