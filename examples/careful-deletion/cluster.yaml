apiVersion: v1
kind: Namespace
metadata:
  name: ledger
  labels: {environment: production}
---
# Its owner is gone already.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: data-db-0
  namespace: ledger
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: 0b6f1c52-7d0e-4c1b-9a53-3f0c2d7e8a11}]
spec:
  storageClassName: ""
  accessModes: [ReadWriteOnce]
  resources: {requests: {storage: 1Gi}}
