include: [../../lib]
settings:
  goldType: ssd
