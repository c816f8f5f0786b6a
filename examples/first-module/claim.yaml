apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  generateName: data-
  labels:
    app: database
spec:
  storageClassName: local
  accessModes: [ReadWriteOnce]
  resources:
    requests:
      storage: 1Gi
