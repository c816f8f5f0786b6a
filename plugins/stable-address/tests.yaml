- name: the scan starts at an address that the name gives
  settings: {}
  input: {service: {name: web}, namespace: {name: shop}, family: IPv4}
  answer: {ranges: [{range: 10.96.128.0/17, from: 10.96.221.1}]}

- name: in IPv6 too
  settings: {ranges: [10.96.128.0/17, "fd00:96::/112"]}
  input: {service: {name: db}, namespace: {name: shop}, family: IPv6}
  answer: {ranges: [{range: "fd00:96::/112", from: "fd00:96::a86b"}]}

- name: a Service that asks for its own address is left alone
  settings: {}
  input: {service: {name: web}, family: IPv4, requested: 10.96.0.5}
  answer: {}
