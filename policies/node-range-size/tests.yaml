- name: a small node gets a /26
  settings: {}
  input: {node: {labels: {size: small}}, family: IPv4}
  answer: {maskSize: 26}

- name: a family that is not listed keeps the default
  settings: {}
  input: {node: {labels: {size: small}}, family: IPv6}
  answer: {}

- name: a size without a family is refused
  settings: {sizes: {small: 26}}
  input: {}
  error: true

- name: a mask that is longer than an address is refused
  settings: {sizes: {small: {IPv4: 64}}}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
