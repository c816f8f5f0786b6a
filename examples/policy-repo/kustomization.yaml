# ./pipeline deliver writes build/modules.yaml with engine pack.
resources: [build/modules.yaml]
labels:
  # kubectl prunes the ConfigMaps with this label that the repository no longer has.
  - pairs: {app.kubernetes.io/part-of: policies}
