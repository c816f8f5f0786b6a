settings:
  # How long after its slot a Job may start.
  spreadSeconds: 300
