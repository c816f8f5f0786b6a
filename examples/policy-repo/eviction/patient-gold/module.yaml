include: [../../lib]
settings:
  seconds: 1800
