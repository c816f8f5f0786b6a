- name: a database's volume is retained
  input:
    claim: {labels: {app: database}}
  answer: {reclaimPolicy: Retain}

- name: any other claim gets what its class says
  input:
    claim: {labels: {app: cache}}
  answer: {}
