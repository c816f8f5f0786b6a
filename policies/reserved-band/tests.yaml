- name: no address is picked from the band
  settings: {}
  input: {namespace: {labels: {trimtab.dev/reserved-addresses: "true"}}}
  answer: {exclude: [10.96.0.0/24]}

- name: an entitled namespace may ask for one
  settings: {}
  input: {requested: 10.96.0.10, namespace: {labels: {trimtab.dev/reserved-addresses: "true"}}}
  answer: {}

- name: any other may not
  settings: {}
  input: {requested: 10.96.0.10}
  answer: {exclude: [10.96.0.0/24]}

- name: a mistyped CIDR is refused
  settings: {band: [10.96.0.1/24]}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {requested: ""}
  answer: {}
