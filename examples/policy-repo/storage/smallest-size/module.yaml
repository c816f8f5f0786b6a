settings:
  minimum: 10Gi
