settings:
  # How long a claim outlives its owner, where the namespace does not keep it for good.
  holdSeconds: 86400
