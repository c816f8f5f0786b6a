# chart.go sets replace, the image's tag and the cluster's range.
controllers: []
# With eviction replaced, each replica needs a node of its own.
replicas: 1
# The engine is on the host's network, where some tests' pods listen on 8080.
metrics:
  port: 19080
# The taint tests would evict the engine from the only node.
tolerations:
  - {key: kubernetes.io/e2e-evict-taint-key, operator: Exists}
# The quota tests count these kinds.
countedResources: [secrets, replicasets.apps]

settings:
  hostpath-root: /var/lib/trimtab-volumes
extraVolumes:
  - {name: volumes, hostPath: {path: /var/lib/trimtab-volumes, type: Directory}}
extraVolumeMounts:
  - {name: volumes, mountPath: /var/lib/trimtab-volumes}
