settings:
  # A Service opts in by setting this annotation to "true".
  annotation: trimtab.dev/same-zone
  # How much more than an even share a zone's pods may get before all pods serve that zone.
  maxOverloadPercent: 50
