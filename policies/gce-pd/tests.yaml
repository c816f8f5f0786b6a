# `settings: {}` runs a case on the defaults, so that editing module.yaml does not break it.

- name: the settings are valid, and another provisioner's class is left alone
  input:
    class: {provisioner: example.com/other, parameters: {type: gp2}}
  answer: {}

- name: the type defaults to pd-standard
  settings: {}
  input:
    class: {provisioner: &pd kubernetes.io/gce-pd}
  answer:
    parameters: {type: pd-standard}

- name: keys in any letter case; those that it does not know stay in the class
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {Type: pd-ssd, ZONES: "a, b", replication-type: regional-pd}}
    zones: [c, b, a]
  answer:
    removeParameters: [Type, ZONES]
    parameters: {type: pd-ssd}
    zones: [b, a]

- name: without allowed zones, the wanted one is used
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {zone: a}}
  answer:
    removeParameters: [zone]
    parameters: {type: pd-standard}
    zones: [a]

- name: no wanted zone is allowed
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {zone: a}}
    zones: [b]
  answer:
    deny: 'parameter zone: "a" names no zone that this claim may use'

- name: zone with zones
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {zone: a, zones: "a,b"}}
  answer:
    deny: parameters zone and zones exclude each other

- name: an unknown type
  settings: {types: [pd-ssd, pd-standard]}
  input:
    class: {provisioner: *pd, parameters: {type: gp2}}
  answer:
    deny: 'parameter type: "gp2" is not one of pd-ssd, pd-standard'

- name: one key in two spellings
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {zone: a, Zone: b}}
  answer:
    deny: parameters Zone and zone are the same key; keep one

- name: a misspelt setting is an error
  settings: {defaultTyp: pd-ssd}
  input: {}
  error: true

- name: a Hyperdisk, in any letter case, as the driver reads it
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {type: Hyperdisk-Balanced, provisioned-iops-on-create: "3000"}}
  answer:
    removeParameters: [type]
    parameters: {type: hyperdisk-balanced}

- name: an empty type is the default, as the driver reads it
  settings: {}
  input:
    class: {provisioner: *pd, parameters: {type: ""}}
  answer:
    removeParameters: [type]
    parameters: {type: pd-standard}

- name: a default type must be one of the types
  settings: {defaultType: pd-fast}
  input: {}
  error: true
