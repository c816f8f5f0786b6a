# A patch for the driver's Deployment. The container keeps its name and mounts.
spec:
  # The sidecar and the engine have different Leases, so they must not overlap.
  strategy:
    $retainKeys: [type]
    type: Recreate
  template:
    spec:
      containers:
        - name: csi-provisioner
          image: example.com/trimtab:latest
          # Only a socket's owner and root can use it. These lines let the engine start beside any driver.
          # If the driver's pod sets runAsUser, delete them: the engine then runs as that user, as the sidecar did.
          securityContext:
            runAsUser: 0
            runAsNonRoot: false
          args:
            - run
            - --controllers=storage
            - --replace=storage
            # The rest is as it was.
            - --csi-address=/csi/csi.sock
            - --leader-election
            - --extra-create-metadata
            - --default-fstype=ext4
            - --feature-gates=Topology=true
            - --timeout=60s
            - --v=2
