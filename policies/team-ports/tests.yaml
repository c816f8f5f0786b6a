- name: a team's node ports come from its range
  settings: {}
  input: {namespace: {labels: {team: b}}, requested: 30050}
  answer: {ranges: [{range: 30101-30200, pick: lowest}]}

- name: a namespace of no team keeps out of all
  settings: {}
  input: {}
  answer: {exclude: [30000-30100, 30101-30200]}
