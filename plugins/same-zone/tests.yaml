- name: each zone serves itself, up to the threshold
  settings: {}
  input:
    service: &service {annotations: {trimtab.dev/same-zone: "true"}}
    zones: &zones [{name: a, cpu: 8}, {name: b, cpu: 8}]
    endpoints: &pods
      - {pod: a1, zone: a, ready: true}
      - {pod: b1, zone: b, ready: true}
      - {pod: b2, zone: b, ready: true}
      - {pod: b3, zone: b}
  answer: {hints: {a1: {zones: [a]}, b1: {zones: [b]}, b2: {zones: [b]}}}

- name: past it, all pods serve the overloaded zone
  settings: {maxOverloadPercent: 30}
  input: {service: *service, zones: *zones, endpoints: *pods}
  answer: {hints: {a1: {zones: [a]}, b1: {zones: [a, b]}, b2: {zones: [a, b]}}}

- name: traffic from a zone with no pod counts too
  settings: {maxOverloadPercent: 30}
  input:
    service: *service
    zones: [{name: a, cpu: 8}, {name: b, cpu: 8}, {name: c, cpu: 8}]
    endpoints: *pods
  answer: {hints: {a1: {zones: [a]}, b1: {zones: [a, b]}, b2: {zones: [a, b]}}}

- name: a ready pod with no zone turns hints off
  settings: {}
  input: {service: *service, zones: *zones, endpoints: [{pod: a1, zone: a, ready: true}, {pod: x, ready: true}]}
  answer: {}

- name: a Service that has not opted in is left alone
  settings: {}
  input: {zones: *zones, endpoints: *pods}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
