settings:
  # Classes of any other provisioner are left alone.
  provisioners: [kubernetes.io/gce-pd]
  defaultType: pd-standard
  types:
    - pd-balanced
    - pd-extreme
    - pd-ssd
    - pd-standard
    - dynamic
    - hyperdisk-balanced
    - hyperdisk-balanced-high-availability
    - hyperdisk-extreme
    - hyperdisk-ml
    - hyperdisk-throughput
