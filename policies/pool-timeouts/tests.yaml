- name: an edge node gets an hour
  settings: {}
  input: {node: {labels: {pool: edge}}, taint: {key: node.kubernetes.io/unreachable}}
  answer: {afterSeconds: 3600}

- name: a spot node gets 30 seconds
  settings: {}
  input: {node: {labels: {pool: spot}}, taint: {key: node.kubernetes.io/not-ready}}
  answer: {afterSeconds: 30}

- name: other pools are left alone
  settings: {}
  input: {node: {labels: {pool: general}}, taint: {key: node.kubernetes.io/unreachable}}
  answer: {}

- name: other taints are left alone
  settings: {}
  input: {node: {labels: {pool: edge}}, taint: {key: node.kubernetes.io/out-of-service}}
  answer: {}

- name: a pool may keep its pods for ever
  settings: {pools: {ship: never}}
  input: {node: {labels: {pool: ship}}, taint: {key: node.kubernetes.io/unreachable}}
  answer: {never: true}

- name: a duration with a unit is refused
  settings: {pools: {edge: 1h}}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
