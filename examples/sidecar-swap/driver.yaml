# A CSI driver's controller as its makers ship it, cut down to what matters here.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: disk-csi-controller
  namespace: kube-system
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: disk-csi-controller
  namespace: kube-system
spec:
  replicas: 2
  selector:
    matchLabels: {app: disk-csi-controller}
  template:
    metadata:
      labels: {app: disk-csi-controller}
    spec:
      serviceAccountName: disk-csi-controller
      containers:
        - name: driver
          image: example.com/disk-csi-driver:v1
          args: [--endpoint=unix:///csi/csi.sock]
          volumeMounts:
            - {name: socket, mountPath: /csi}
        - name: csi-provisioner
          image: registry.k8s.io/sig-storage/csi-provisioner:v6.3.0
          args:
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --extra-create-metadata
            - --default-fstype=ext4
            - --feature-gates=Topology=true
            - --timeout=60s
            - --v=2
          volumeMounts:
            - {name: socket, mountPath: /csi}
      volumes:
        - {name: socket, emptyDir: {}}
