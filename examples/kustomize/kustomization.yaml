namespace: trimtab
configMapGenerator:
  - name: fast-disks
    files: [fast-disks/policy.rego, fast-disks/tests.yaml]
    options:
      labels:
        trimtab.dev/point: storage.provision
        # Each edit gets a ConfigMap of a new name. This says that they are one module.
        trimtab.dev/module: fast-disks
        app.kubernetes.io/part-of: policies
