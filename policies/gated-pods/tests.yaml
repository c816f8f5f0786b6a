- name: a gated pod is free
  settings: {}
  input:
    object: {resource: pods, schedulingGates: [example.com/queue]}
  answer: {exempt: true}

- name: a released pod pays
  settings: {}
  input:
    object: {resource: pods}
  answer: {}

- name: with a list, other gates do not count
  settings: {gates: [kueue.x-k8s.io/admission]}
  input:
    object: {resource: pods, schedulingGates: [example.com/queue]}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
