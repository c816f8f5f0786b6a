# Under skip, an error would release what this module holds back.
onError: hold
settings:
  # The node label that names the pool.
  label: pool
  # Seconds, or never. Pods in any other pool keep their own tolerations.
  pools:
    edge: 3600
    spot: 30
