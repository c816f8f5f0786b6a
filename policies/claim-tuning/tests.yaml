# `settings: {}` runs a case on the defaults, so that editing module.yaml does not break it.

- name: the settings are valid, and a claim that asks for nothing is left alone
  input: {}
  answer: {}

- name: a claim gets what its namespace allows
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "4000", trimtab.dev/throughput: "250"}
    namespace: &generous
      annotations: {trimtab.dev/max-iops: "5000", trimtab.dev/max-throughput: "500"}
  answer:
    parameters: {iops: "4000", throughput: "250"}

- name: and no more
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "6000"}
    namespace: *generous
  answer:
    parameters: {iops: "5000"}

- name: a claim cannot raise its own limit
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "6000", trimtab.dev/max-iops: "9000"}
  answer:
    parameters: {iops: "3000"}

- name: the class's other ways to set IOPS give way
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "2000"}
    class:
      parameters: {IOPS: "100", iopsPerGB: "10", type: io1}
  answer:
    removeParameters: [IOPS, iopsPerGB]
    parameters: {iops: "2000"}

- name: names off the allow-lists never reach the driver
  settings: {parameters: {throughput: 125}, tags: [team]}
  input:
    claim:
      annotations:
        trimtab.dev/iops: "2000"
        trimtab.dev/kmsKeyId: mine
        tags.trimtab.dev/team: payments
        tags.trimtab.dev/owner: somebody-else
  answer:
    parameters: {tagSpecification_team: team=payments}

- name: a tag that the class sets stays as it is
  settings: {}
  input:
    claim:
      annotations: {tags.trimtab.dev/team: other}
    class:
      parameters: {tagSpecification_1: team=payments}
  answer: {}

- name: a number cannot carry another key
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "100\ntype=io2"}
  answer:
    deny: annotation trimtab.dev/iops is not a whole number above 0

- name: a tag cannot carry another tag
  settings: {}
  input:
    claim:
      annotations: {tags.trimtab.dev/team: "a,owner=b"}
  answer: &bad-tag
    deny: annotation tags.trimtab.dev/team may hold at most 128 letters, digits, spaces and _.:/@+-

- name: a tag cannot carry a template
  settings: {}
  input:
    claim:
      annotations: {tags.trimtab.dev/team: "{{ .PVName }}"}
  answer: *bad-tag

- name: a limit that cannot be read is not taken for no limit
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/iops: "6000"}
    namespace:
      annotations: {trimtab.dev/max-iops: 5k}
  answer:
    deny: the namespace's annotation trimtab.dev/max-iops is not a whole number above 0

- name: a misspelt setting is an error
  settings: {tag: [team]}
  input: {}
  error: true

- name: a limit in the settings must be a number
  settings: {parameters: {iops: many}}
  input: {}
  error: true

- name: throughput is at most a quarter of the IOPS
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "3000", trimtab.dev/throughput: "1000"}
  answer: {parameters: {iops: "3000", throughput: "750"}}

- name: which are 3000 if nobody sets them
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/throughput: "1000"}
    class: {parameters: {type: gp3}}
  answer: {parameters: {throughput: "750"}}

- name: or the class's
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/throughput: "2000"}
    class: {parameters: {IOPS: "5001"}}
  answer: {parameters: {throughput: "1250"}}

- name: or the class's for each GiB
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      requestBytes: 107374182400 # 100Gi
      annotations: {trimtab.dev/throughput: "2000"}
    class: {parameters: {iopsPerGB: "40"}}
  answer: {parameters: {throughput: "1000"}}

- name: and which the driver lowers to 500 for each GiB
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      requestBytes: 10737418240 # 10Gi
      annotations: {trimtab.dev/iops: "8000", trimtab.dev/throughput: "2000"}
  answer: {parameters: {iops: "8000", throughput: "1250"}}

- name: fewer IOPS lower the class's throughput too
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "3000"}
    class: {parameters: {iops: "4000", Throughput: "1000"}}
  answer: {removeParameters: [Throughput], parameters: {iops: "3000", throughput: "750"}}

- name: gp3 has at most 2000 MiB/s
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "16000", trimtab.dev/throughput: "4000"}
  answer: {parameters: {iops: "16000", throughput: "2000"}}

- name: and at least its baseline
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "500", trimtab.dev/throughput: "50"}
  answer: {parameters: {iops: "3000", throughput: "125"}}

- name: io2 has at least 100 IOPS, and no throughput to set
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "50", trimtab.dev/throughput: "500"}
    class: {parameters: {type: io2}}
  answer: {parameters: {iops: "100"}}

- name: gp2 has neither
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "4000", trimtab.dev/throughput: "500"}
    class: {parameters: {Type: gp2}}
  answer: {}

- name: a legacy class with no type gets gp3, whatever aws-ebs would give it
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "4000"}
    class: {provisioner: kubernetes.io/aws-ebs}
  answer: {parameters: {iops: "4000", type: gp3}}

- name: a type that is not EBS's has only the namespace's limits
  settings: {parameters: {iops: 90000, throughput: 9000}}
  input:
    claim:
      annotations: {trimtab.dev/iops: "50", trimtab.dev/throughput: "500"}
    class: {parameters: {type: fast}}
  answer: {parameters: {iops: "50", throughput: "500"}}

- name: a tag that the driver reserves is refused
  settings: {tags: [kubernetes.io/team]}
  input: {}
  error: true

- name: so is a parameter that only a class may set
  settings: {parameters: {csi.storage.k8s.io/fstype: 1}}
  input: {}
  error: true
