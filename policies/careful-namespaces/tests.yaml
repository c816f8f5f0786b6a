- name: a production namespace keeps its contents for an hour
  settings: {}
  input: {namespace: {labels: {environment: production}}, resources: [pods]}
  answer: {afterSeconds: 3600}

- name: custom resources go before their operators
  settings: {}
  input: {resources: [clusters.db.example.com, deployments.apps, machines.cluster.x-k8s.io, networkpolicies.networking.k8s.io, pods]}
  answer: {first: [clusters.db.example.com, machines.cluster.x-k8s.io], together: true}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}

- name: a negative grace period is refused
  settings: {graceSeconds: -1}
  input: {}
  error: true
