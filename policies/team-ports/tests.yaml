- name: a team's node ports come from its range
  settings: {}
  input: {namespace: {labels: {team: b}}, requested: 30050}
  answer: {ranges: [{range: 30101-30200, pick: lowest}]}

- name: a namespace of no team keeps out of all
  settings: {}
  input: {}
  answer: {exclude: [30000-30100, 30101-30200]}

- name: a range that is reversed is refused
  settings: {teams: {a: 30100-30000}}
  input: {}
  error: true

- name: so is a port that does not exist
  settings: {teams: {a: 30000-300100}}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {requested: 0}
  answer: {}
