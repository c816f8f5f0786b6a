- name: a gold pod with a claim waits
  settings: {seconds: 60}
  input:
    namespace: {labels: {tier: gold}}
    pod: {claims: [data]}
  answer: {afterSeconds: 60}

- name: one with no claim does not
  input:
    namespace: {labels: {tier: gold}}
  answer: {}
