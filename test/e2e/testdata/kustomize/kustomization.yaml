namespace: trimtab
configMapGenerator:
  - name: fast-disks
    files: [fast-disks/policy.rego, fast-disks/tests.yaml]
    options:
      # With a name for each text, a revert would serve only once the newer ConfigMap is pruned.
      disableNameSuffixHash: true
      labels:
        trimtab.dev/point: storage.provision
        # The module keeps this name and its history if the ConfigMap is renamed.
        trimtab.dev/module: fast-disks
        app.kubernetes.io/part-of: policies
