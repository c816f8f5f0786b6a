- name: a CronJob has its own offset
  settings: {}
  input: {cronJob: {namespace: shop, name: backup}, scheduledTime: "2025-01-01T00:00:00Z", secondsToNext: 600}
  answer: {delaySeconds: 119}

- name: which is the same in every slot
  settings: {}
  input: {cronJob: {namespace: shop, name: backup}, scheduledTime: "2025-06-01T12:10:00Z", secondsToNext: 600}
  answer: {delaySeconds: 119}

- name: and stays short of the next
  settings: {}
  input: {cronJob: {namespace: shop, name: backup}, secondsToNext: 60}
  answer: {delaySeconds: 23}

- name: a punctual namespace is left alone
  settings: {}
  input: {namespace: {labels: {trimtab.dev/punctual: "true"}}, secondsToNext: 600}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
