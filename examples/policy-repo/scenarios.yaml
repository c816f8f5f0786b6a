- name: a gold claim gets a fast disk that is kept
  namespace: shop
  manifests:
    - cluster.yaml
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
  about: pvc/data
  outcome: {parameters.type: ssd, reclaimPolicy: Retain, capacity: 20Gi}

- name: two modules shape a small gold claim
  namespace: shop
  manifests:
    - cluster.yaml
    - apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: cache}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}
  about: pvc/cache
  outcome: {parameters.type: ssd, capacity: 10Gi}

- name: a gold database waits half an hour for its node
  namespace: shop
  manifests:
    - cluster.yaml
    - apiVersion: v1
      kind: Pod
      metadata: {name: db}
      spec:
        nodeName: node-1
        containers: [{name: db, image: db}]
        volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
  about: pod/db
  outcome: {leaves: after 1800s}

- name: a batch pod that states only its limits pays half
  manifests:
    - {apiVersion: trimtab.dev/v1, kind: PolicyQuota, metadata: {name: compute}, spec: {hard: {requests.cpu: 10}}}
    - apiVersion: v1
      kind: Pod
      metadata: {name: report}
      spec:
        priorityClassName: batch
        containers: [{name: job, image: job, resources: {limits: {cpu: 3}}}]
  about: pod/report
  outcome: {requests.cpu: 1500m}

- name: an ordinary Service may not ask for a gold address
  manifests:
    - {apiVersion: v1, kind: Service, metadata: {name: web}, spec: {clusterIP: 10.96.8.5, ports: [{port: 80}]}}
  about: svc/web
  outcome: {10.96.8.5: not allowed}
