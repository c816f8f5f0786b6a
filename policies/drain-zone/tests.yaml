- name: the zone's pods are left out, ready or not
  settings: {zones: [a]}
  input:
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: a2, zone: a}, {pod: b1, zone: b, serving: true}]
  answer: {exclude: [a1, a2]}

- name: a Service that is mostly in the zone stays
  settings: {zones: [a]}
  input:
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: a2, zone: a, serving: true}, {pod: b1, zone: b, serving: true}]
  answer: {}

- name: one that is only there stays, whatever the share
  settings: {zones: [a], minReadyPercent: 0}
  input:
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: b1, zone: b, ready: true}]
  answer: {}

- name: a headless Service keeps its names
  settings: {zones: [a]}
  input:
    service: {headless: true}
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: b1, zone: b, serving: true}]
  answer: {}

- name: clients that reach only their own node keep their pods
  settings: {zones: [a]}
  input:
    service: {internalTrafficPolicy: Local}
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: b1, zone: b, serving: true}]
  answer: {}

- name: so does traffic from outside that stays on its node
  settings: {zones: [a]}
  input:
    service: {internalTrafficPolicy: Cluster, externalTrafficPolicy: Local}
    endpoints: [{pod: a1, zone: a, serving: true}, {pod: b1, zone: b, serving: true}]
  answer: {}

- name: one zone that is not in a list is an error
  settings: {zones: a}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
