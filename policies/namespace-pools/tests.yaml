- name: a namespace's Services come from its pool
  settings: {}
  input: {family: IPv4, namespace: {labels: {pool: blue}}}
  answer: {ranges: [{range: 10.96.8.0/24, pick: lowest}], whenFull: deny, exclude: [10.96.9.0/24]}

- name: others keep out of every pool, whatever their own labels say
  settings: {}
  input: {family: IPv4, service: {labels: {pool: blue}}}
  answer: {exclude: [10.96.8.0/24, 10.96.9.0/24]}

- name: a range that is not in a list is refused
  settings: {pools: {blue: 10.96.8.0/24}}
  input: {}
  error: true

- name: a mistyped CIDR is refused
  settings: {pools: {blue: [10.96.9.1/24]}}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}

- name: a /31 and a /32 yield all their addresses
  settings: {pools: {blue: [10.96.8.0/24, 10.96.9.4/31, 10.96.9.7/32, "fd00::7/128", 10.96.8.7/32]}}
  input: {namespace: {labels: {pool: blue}}}
  answer:
    ranges:
      - {range: 10.96.8.0/24, pick: lowest}
      - {range: 10.96.9.4-10.96.9.5, pick: lowest}
      - {range: 10.96.9.7, pick: lowest}
      - {range: "fd00::7", pick: lowest}
      - {range: 10.96.8.7, pick: lowest}
    whenFull: deny

- name: pools that overlap are refused, since each keeps out of the other
  settings: {pools: {blue: [10.96.8.0/23, 10.96.8.1], green: [10.96.9.255-10.96.10.5]}}
  input: {}
  error: true

- name: a misspelt pick is refused
  settings: {pick: lowset}
  input: {}
  error: true
