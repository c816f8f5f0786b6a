settings:
  # The zones to take traffic away from.
  zones: [north]
  # A Service is drained only if this share of its ready endpoints is elsewhere.
  minReadyPercent: 50
