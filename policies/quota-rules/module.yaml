# Above spot-discount, so that a namespace's own rule wins.
priority: 10
settings:
  # The first rule that matches counts. Each has namespaceLabels; may have name, objectLabels
  # and resources (pods, if left out); and has either exempt: true or a factor.
  rules:
    - name: migration
      namespaceLabels: {trimtab.dev/free-migrations: "true"}
      objectLabels: {trimtab.dev/migration: "true"}
      exempt: true
