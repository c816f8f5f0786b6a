settings:
  # Classes of any other provisioner are left alone.
  provisioners: [kubernetes.io/aws-ebs]
  # The CSI driver's own default is gp3, which would change a class that names no type.
  # A class whose iops or throughput this type does not take gets gp3.
  defaultType: gp2
  types: [gp2, gp3, gp3a, io1, io2, io2a, sc1, st1, standard]
  # On io1, iopsPerGB times the size is brought into this range.
  minIOPS: 100
  maxIOPS: 64000
