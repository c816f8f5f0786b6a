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
          # The image's user is 65532, and most drivers make their socket for root alone.
          securityContext:
            runAsUser: 0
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
