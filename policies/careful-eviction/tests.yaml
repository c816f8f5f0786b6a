- name: a pod with local storage waits longer
  settings: {}
  input: {pod: {hasLocalStorage: true, tolerationSeconds: 300}, taint: {key: node.kubernetes.io/unreachable}}
  answer: {afterSeconds: 1800, method: evict}

- name: its own toleration is never shortened
  settings: {respectBudgets: false}
  input: {pod: {hasLocalStorage: true, tolerationSeconds: 7200}, taint: {key: node.kubernetes.io/not-ready}}
  answer: {afterSeconds: 7200}

- name: any other pod leaves on time, within its budget
  settings: {}
  input: {pod: {tolerationSeconds: 300}, taint: {key: node.kubernetes.io/unreachable}}
  answer: {method: evict}

- name: other taints are left alone
  settings: {}
  input: {pod: {hasLocalStorage: true}, taint: {key: node.kubernetes.io/out-of-service}}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
