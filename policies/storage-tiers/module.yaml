# Above volume-sizing, so that a tier's least size wins.
priority: 10
settings:
  # The namespace label that names the tier.
  label: tier
  # Each tier may set retain, and minSize as a Kubernetes quantity.
  # A namespace of any other tier gets what its class says.
  tiers:
    gold: {retain: true, minSize: 10Gi}
