- name: while a primary is ready, the standbys get nothing
  settings: {}
  input:
    service: &service {annotations: {trimtab.dev/active: role=primary}}
    endpoints:
      - {pod: db-0, labels: {role: primary}, ready: true, serving: true}
      - &first {pod: db-1, labels: {role: standby}, ready: true, serving: true}
      - &second {pod: db-2, ready: true, serving: true}
  answer: {exclude: [db-1, db-2]}

- name: with no primary ready, the standbys get it
  settings: {}
  input:
    service: *service
    endpoints: [{pod: db-0, labels: {role: primary}}, *first, *second]
  answer: {}

- name: a primary that is leaving does not count, even if it is published as ready
  settings: {}
  input:
    service: *service
    endpoints: [{pod: db-0, labels: {role: primary}, ready: true, serving: true, terminating: true}, *first]
  answer: {}

- name: where clients reach only their own node, a node with no primary keeps its standby
  settings: {}
  input:
    service: {annotations: {trimtab.dev/active: role=primary}, internalTrafficPolicy: Local}
    endpoints: &spread
      - {pod: db-0, node: a, labels: {role: primary}, ready: true, serving: true}
      - {pod: db-1, node: a, ready: true, serving: true}
      - {pod: db-2, node: b, ready: true, serving: true}
  answer: {exclude: [db-1]}

- name: a load balancer's health check finds the primary's node
  settings: {}
  input:
    service: {annotations: {trimtab.dev/active: role=primary}, externalTrafficPolicy: Local}
    endpoints: *spread
  answer: {exclude: [db-1, db-2]}

- name: a Service without the annotation is left alone
  settings: {}
  input:
    endpoints: [{pod: db-0, labels: {role: primary}, ready: true, serving: true}, *first]
  answer: {}

- name: an annotation that is not key=value is an error
  settings: {}
  input: {service: {annotations: {trimtab.dev/active: primary}}}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
