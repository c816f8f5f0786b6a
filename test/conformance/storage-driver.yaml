# Describes the engine's hostpath backend to Kubernetes' storage tests.
StorageClass:
  FromExistingClassName: hostpath
DriverInfo:
  # The tests make names of objects from this, so it cannot be the provisioner's name, which has a slash.
  Name: trimtab-hostpath
  Capabilities:
    persistence: true
    exec: true
    multipods: true
    singleNodeVolume: true
