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

- name: a /31 and a /32 yield all their addresses
  settings: {ranges: [10.96.9.4/31, 10.96.9.7/32]}
  input: {service: {name: web}, namespace: {name: shop}, family: IPv4}
  answer: {ranges: [{range: 10.96.9.4-10.96.9.5, from: 10.96.9.5}, {range: 10.96.9.7-10.96.9.7, from: 10.96.9.7}]}

- name: an IPv4 range in the form of IPv6 is refused
  settings: {ranges: ["::ffff:10.96.0.0/112"]}
  input: {}
  error: true
