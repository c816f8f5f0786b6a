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
