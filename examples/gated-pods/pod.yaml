apiVersion: v1
kind: Pod
metadata:
  generateName: job-
  namespace: queue
spec:
  schedulingGates:
    - name: example.com/queue
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "1"}
