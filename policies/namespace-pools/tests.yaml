- name: a namespace's Services come from its pool
  settings: {}
  input: {namespace: {labels: {pool: blue}}}
  answer: {ranges: [{range: 10.96.8.0/24, pick: lowest}], whenFull: deny}

- name: others keep out of every pool, whatever their own labels say
  settings: {}
  input: {service: {labels: {pool: blue}}}
  answer: {exclude: [10.96.8.0/24, 10.96.9.0/24]}

- name: a range that is not in a list is refused
  settings: {pools: {blue: 10.96.8.0/24}}
  input: {}
  error: true
