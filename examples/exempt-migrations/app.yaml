apiVersion: v1
kind: Pod
metadata:
  generateName: app-
  namespace: shop-db
spec:
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "2"}
