# `settings: {}` runs a case on the defaults, so that editing module.yaml does not break it.

- name: the settings are valid, and another provisioner's class is left alone
  input:
    class: {provisioner: example.com/other, parameters: {type: io9}}
  answer: {}

- name: the type defaults to gp2
  settings: {}
  input:
    class: {provisioner: &ebs kubernetes.io/aws-ebs}
  answer:
    parameters: {type: gp2}

- name: keys that it does not know stay in the class
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: st1, encrypted: "true", fsType: xfs}}
  answer:
    removeParameters: [type]
    parameters: {type: st1}

- name: a small io1 volume gets the least IOPS
  settings: {}
  input:
    claim: {requestBytes: 4294967296} # 4Gi
    class: &io1 {provisioner: *ebs, parameters: {TYPE: io1, iopsPerGB: "10"}}
  answer:
    removeParameters: [TYPE, iopsPerGB]
    parameters: {type: io1, iops: "100"}

- name: IOPS follow the size
  settings: {}
  input:
    claim: {requestBytes: 107374182400} # 100Gi
    class: *io1
  answer:
    removeParameters: [TYPE, iopsPerGB]
    parameters: {type: io1, iops: "1000"}

- name: a part of a GiB counts as a whole one
  settings: {}
  input:
    claim: {requestBytes: 107374182401}
    class: *io1
  answer:
    removeParameters: [TYPE, iopsPerGB]
    parameters: {type: io1, iops: "1010"}

- name: a large io1 volume gets the most IOPS
  settings: {}
  input: &large
    claim: {requestBytes: 2147483648000} # 2000Gi
    class: {provisioner: *ebs, parameters: {type: io1, IOPSPERGB: "50"}}
  answer:
    removeParameters: [IOPSPERGB, type]
    parameters: {type: io1, iops: "64000"}

- name: the most IOPS is a setting
  settings: {maxIOPS: 20000}
  input: *large
  answer:
    removeParameters: [IOPSPERGB, type]
    parameters: {type: io1, iops: "20000"}

- name: the provisioners and the default type are settings
  settings: {provisioners: [trimtab.dev/ebs.csi.aws.com], defaultType: gp3}
  input:
    class: {provisioner: trimtab.dev/ebs.csi.aws.com}
  answer:
    parameters: {type: gp3}

- name: a misspelt setting is an error
  settings: {maxIops: 20000}
  input: *large
  error: true

- name: zones are trimmed, and keep the order of the input
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {zones: "a, b"}}
    zones: [c, b, a]
  answer:
    removeParameters: [zones]
    parameters: {type: gp2}
    zones: [b, a]

- name: without allowed zones, the wanted ones are used, each once
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {Zones: "b, a,,b "}}
  answer:
    removeParameters: [Zones]
    parameters: {type: gp2}
    zones: [b, a]

- name: one zone
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {ZONE: a}}
    zones: [b, a]
  answer:
    removeParameters: [ZONE]
    parameters: {type: gp2}
    zones: [a]

- name: no wanted zone is allowed
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {zone: a}}
    zones: [b]
  answer:
    deny: 'parameter zone: "a" names no zone that this claim may use'

- name: an empty list of zones
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {zones: " , "}}
  answer:
    deny: 'parameter zones: " , " names no zone that this claim may use'

- name: zone with zones
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {zone: a, Zones: "a,b"}}
  answer:
    deny: parameters zone and Zones exclude each other

- name: an unknown type
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: io9}}
  answer:
    deny: 'parameter type: "io9" is not one of gp2, gp3, gp3a, io1, io2, io2a, sc1, st1, standard'

- name: iopsPerGB without a type that takes it
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {iopsPerGB: "10"}}
  answer:
    deny: parameter iopsPerGB needs one of the types gp3, gp3a, io1, io2, io2a, not gp2

- name: iopsPerGB is not a whole number
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: io1, iopsPerGB: "+1.5"}}
  answer:
    deny: 'parameter iopsPerGB: "+1.5" is not a whole number from 1 to 999999'

- name: iopsPerGB with iops
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: io1, iopsPerGB: "10", IOPS: "500"}}
  answer:
    deny: parameters iopsPerGB and IOPS exclude each other

- name: one key in two spellings
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: gp2, Type: io1}}
  answer:
    deny: parameters Type and type are the same key; keep one

- name: a class that sets IOPS and throughput gets the driver's default type, which takes them
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {iops: "4000", throughput: "250"}}
  answer:
    parameters: {type: gp3}

- name: so does one that sets only throughput
  settings: {defaultType: io2}
  input:
    class: {provisioner: *ebs, parameters: {Throughput: "250"}}
  answer:
    parameters: {type: gp3}

- name: a default type that takes the class's IOPS stays
  settings: {defaultType: io2}
  input:
    class: {provisioner: *ebs, parameters: {iops: "4000"}}
  answer:
    parameters: {type: io2}

- name: the driver works out iopsPerGB for the types after io1
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: io2a, iopsPerGB: "500"}}
  answer:
    removeParameters: [type]
    parameters: {type: io2a}

- name: iops on a type that has none
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: gp2, IOPS: "4000"}}
  answer:
    deny: parameter IOPS needs one of the types gp3, gp3a, io1, io2, io2a, not gp2

- name: throughput on a type that has none
  settings: {}
  input:
    class: {provisioner: *ebs, parameters: {type: io2, iops: "4000", throughput: "250"}}
  answer:
    deny: parameter throughput needs one of the types gp3, gp3a, not io2

- name: a default type must be one of the types
  settings: {defaultType: gp4}
  input: {}
  error: true

- name: the least IOPS cannot be above the most
  settings: {minIOPS: 500, maxIOPS: 400}
  input: {}
  error: true

- name: the least IOPS is above 0
  settings: {minIOPS: -1}
  input: {}
  error: true
