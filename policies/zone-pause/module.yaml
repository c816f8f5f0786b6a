# Under skip, an error would release what this module holds back.
onError: hold
settings:
  # A zone with fewer nodes is never paused: one dead node is no sign of a network fault.
  minNodes: 2
