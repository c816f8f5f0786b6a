include: [../../lib]
settings:
  range: 10.96.8.0/24
