- name: a migration pod is free where the namespace allows it
  settings: {}
  input:
    namespace: {labels: {trimtab.dev/free-migrations: "true"}}
    object: {resource: pods, labels: {trimtab.dev/migration: "true"}}
  answer: {exempt: true}

- name: the pod's label alone earns nothing
  settings: {}
  input:
    object: {resource: pods, labels: {trimtab.dev/migration: "true", trimtab.dev/free-migrations: "true"}}
  answer: {}

- name: other pods and other kinds there pay in full
  settings: {}
  input:
    namespace: {labels: {trimtab.dev/free-migrations: "true"}}
    object: {resource: services, labels: {trimtab.dev/migration: "true"}}
  answer: {}

- name: the first matching rule counts, and a factor leaves counts alone
  settings:
    rules:
      - {namespaceLabels: {env: prod}, exempt: true}
      - {namespaceLabels: {env: dev}, factor: 0.5}
      - {namespaceLabels: {env: dev}, exempt: true}
  input:
    namespace: {labels: {env: dev, team: a}}
    object: {resource: pods}
    usage: {pods: 1, count/pods: 1, cpu: 3, requests.cpu: 3}
  answer:
    usage: {cpu: 1.5, requests.cpu: 1.5}

- name: a rule that a tenant could meet alone is refused
  settings:
    rules: [{objectLabels: {free: "yes"}, exempt: true}]
  input: {}
  error: true

- name: a label that YAML reads as a boolean is refused
  settings:
    rules: [{namespaceLabels: {free: true}, exempt: true}]
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}

- name: resources that are not in a list are refused
  settings: {rules: [{namespaceLabels: {env: dev}, resources: pods, exempt: true}]}
  input: {}
  error: true
