- name: a gold namespace gets fast disks, which are kept
  settings: {goldType: fast}
  input:
    namespace: {labels: {tier: gold}}
  answer: {parameters: {type: fast}, reclaimPolicy: Retain}

- name: any other gets what its class says
  input: {}
  answer: {}
