settings:
  # Classes of any other provisioner are left alone.
  provisioners: [kubernetes.io/gce-pd]
  defaultType: pd-standard
  types: [pd-balanced, pd-extreme, pd-ssd, pd-standard]
