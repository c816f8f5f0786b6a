apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: local
provisioner: trimtab.dev/hostpath
