# `settings: {}` runs a case on the defaults, so that editing module.yaml does not break it.

- name: a fifth is added, and xfs is the default
  settings: {}
  input:
    claim: {requestBytes: 10737418240, volumeMode: Filesystem} # 10Gi
  answer: {capacityBytes: 12884901888, fsType: xfs} # 12Gi

- name: the sum is rounded up
  settings: {}
  input:
    claim: {requestBytes: 1073741824, volumeMode: Block} # 1Gi
  answer: {capacityBytes: 2147483648} # 2Gi

- name: a class's file system is kept
  settings: {headroomPercent: 0}
  input:
    claim: {requestBytes: 1073741824}
    class:
      parameters: {csi.storage.k8s.io/fstype: ext4}
  answer: {}

- name: a legacy class's file system is kept
  settings: {headroomPercent: 0}
  input:
    claim: {requestBytes: 1073741824}
    class:
      parameters: {FSTYPE: ext4}
  answer: {}

- name: a copy keeps its source's file system
  settings: {headroomPercent: 0}
  input:
    claim:
      requestBytes: 1073741824
      dataSource: {kind: VolumeSnapshot, name: nightly}
  answer: {}

- name: headroom stops at maxSize
  settings: {maxSize: 11Gi, fsType: ""}
  input:
    claim: {requestBytes: 10737418240}
  answer: {capacityBytes: 11811160064}

- name: a claim above maxSize is never shrunk
  settings: {maxSize: 1Gi, fsType: ""}
  input:
    claim: {requestBytes: 10737418240}
  answer: {}

- name: a step of nothing is refused
  settings: {step: 0}
  input: {}
  error: true

- name: a size is read as Kubernetes reads it
  settings: {step: 1.5Gi, maxSize: 1181116006400m, fsType: ""}
  input:
    claim: {requestBytes: 1073741824}
  answer: {capacityBytes: 1181116007}
