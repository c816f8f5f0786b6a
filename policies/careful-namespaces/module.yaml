settings:
  # Which namespaces get the grace period.
  label: {environment: production}
  graceSeconds: 3600
