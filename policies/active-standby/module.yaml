# Under skip, an error would send traffic to the standbys too.
onError: hold
# Ahead of modules that exclude more, so that it is they that a guard refuses.
priority: 10
settings:
  # The Service's annotation that names the active pods' label, as key=value.
  annotation: trimtab.dev/active
