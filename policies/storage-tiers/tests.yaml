# `settings: {}` runs a case on the defaults, so that editing module.yaml does not break it.

- name: the settings are valid, and a namespace with no tier is left alone
  input:
    claim: {requestBytes: 1073741824}
  answer: {}

- name: gold is kept, and at least 10Gi
  settings: {}
  input:
    claim: {requestBytes: 1073741824}
    namespace: &gold
      labels: {tier: gold}
  answer: {reclaimPolicy: Retain, capacityBytes: 10737418240}

- name: a larger gold claim keeps its size
  settings: {}
  input:
    claim: {requestBytes: 21474836480}
    namespace: *gold
  answer: {reclaimPolicy: Retain}

- name: a claim cannot name its own tier
  settings: {}
  input:
    claim:
      labels: {tier: gold}
    namespace:
      labels: {tier: bronze}
  answer: {}

- name: a claim may ask for Retain
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/reclaim-policy: Retain}
    class: {reclaimPolicy: Delete}
  answer: {reclaimPolicy: Retain}

- name: asking for Delete changes nothing
  settings: {}
  input:
    claim:
      requestBytes: 21474836480
      annotations: {trimtab.dev/reclaim-policy: Delete}
    namespace: *gold
  answer: {reclaimPolicy: Retain}

- name: a misspelt Retain is not taken for Delete
  settings: {}
  input:
    claim:
      annotations: {trimtab.dev/reclaim-policy: retain}
  answer:
    deny: annotation trimtab.dev/reclaim-policy must be Retain or Delete

- name: the label and the tiers are settings
  settings:
    label: example.com/plan
    tiers:
      silver: {minSize: 5Gi}
  input:
    claim: {requestBytes: 1073741824}
    namespace:
      labels: {example.com/plan: silver}
  answer: {capacityBytes: 5368709120}

- name: a misspelt setting is an error
  settings:
    tiers:
      gold: {retian: true}
  input: {}
  error: true

- name: a size is read as Kubernetes reads it, and the API server prints 1.1Gi so
  settings: {tiers: {gold: {minSize: 1181116006400m}}}
  input:
    claim: {requestBytes: 1073741824}
    namespace: *gold
  answer: {capacityBytes: 1181116007}

- name: a size that Kubernetes would refuse is an error
  settings: {tiers: {gold: {minSize: 10GB}}}
  input: {}
  error: true

- name: a retain that is text is not taken for false
  settings: {tiers: {gold: {retain: yes}}}
  input: {}
  error: true

- name: a label that no namespace can have is an error
  settings: {label: service tier}
  input: {}
  error: true
