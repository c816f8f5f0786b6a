settings:
  # The annotation of a namespace that names its owner.
  annotation: example.com/owner
  # The most that one of its claims may ask for: 100 GiB.
  maxBytes: 107374182400
