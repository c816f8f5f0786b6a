settings:
  # The share of its CPU and memory that a spot pod is charged.
  factor: 0.3
  # A pod is a spot pod if its nodeSelector has any of these.
  nodeLabels:
    cloud.google.com/gke-spot: "true"
    eks.amazonaws.com/capacityType: SPOT
    karpenter.sh/capacity-type: spot
    kubernetes.azure.com/scalesetpriority: spot
