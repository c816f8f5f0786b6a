apiVersion: v1
kind: Pod
metadata:
  generateName: migrate-
  namespace: shop-db
  labels:
    trimtab.dev/migration: "true"
spec:
  containers:
    - name: app
      image: registry.k8s.io/pause:3.10
      resources:
        requests: {cpu: "1"}
