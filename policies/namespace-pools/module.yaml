# Above stable-address, so that a namespace's pool wins.
priority: 10
settings:
  # The namespace label that names the pool.
  label: pool
  # Each pool's ranges, tried in order. They may be of both families, and no two pools may overlap.
  # A range is a CIDR, a-b or one address. A /31, /32 or /128 yields all its addresses.
  pools:
    blue: [10.96.8.0/24]
    green: [10.96.9.0/24]
  pick: lowest
  # With default, a Service whose pool is full may land anywhere but in another pool.
  whenFull: deny
