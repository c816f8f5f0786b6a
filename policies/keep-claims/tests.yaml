- name: a StatefulSet's claim is held for a day
  settings: {}
  input: {object: &claim {resource: persistentvolumeclaims}, owners: &set [{kind: StatefulSet, name: db}]}
  answer: {afterSeconds: 86400}

- name: or for good, where the namespace says so
  settings: {}
  input: {object: *claim, owners: *set, namespace: {labels: {trimtab.dev/keep-claims: "true"}}}
  answer: {keep: true}

- name: an ephemeral claim goes with its pod
  settings: {}
  input: {object: {resource: persistentvolumeclaims, name: web-scratch}, owners: [{kind: Pod, name: web}]}
  answer: {}

- name: one that a scale-down leaves is held
  settings: {}
  input: {object: {resource: persistentvolumeclaims, name: data-db-2}, owners: [{kind: Pod, name: db-2}]}
  answer: {afterSeconds: 86400}

- name: so does all that is no claim
  settings: {}
  input: {object: {resource: pods}, owners: *set}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
