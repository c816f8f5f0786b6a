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
