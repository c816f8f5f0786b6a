settings:
  # A zone with fewer nodes is never paused: one dead node is no sign of a network fault.
  minNodes: 2
