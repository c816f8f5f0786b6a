- name: a gold Service is in the range
  settings: {range: 10.0.0.0/24}
  input:
    namespace: {labels: {tier: gold}}
  answer: {ranges: [{range: 10.0.0.0/24, pick: lowest}]}

- name: any other stays out of it
  settings: {range: 10.0.0.0/24}
  input: {}
  answer: {exclude: [10.0.0.0/24]}
