settings:
  # Classes of any other provisioner are left alone.
  provisioners: [kubernetes.io/aws-ebs]
  # The CSI driver's own default is gp3, which would change a class that names no type.
  defaultType: gp2
  types: [gp2, gp3, io1, io2, sc1, st1, standard]
  # iopsPerGB times the size is brought into this range.
  minIOPS: 100
  maxIOPS: 64000
