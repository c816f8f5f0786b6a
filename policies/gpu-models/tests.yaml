- name: GPUs are charged to the model that the pod selects
  settings: {}
  input:
    object: {resource: pods, nodeSelector: {nvidia.com/gpu.product: Tesla-T4}}
    usage: {requests.nvidia.com/gpu: 2}
  answer:
    usage: {requests.nvidia.com/t4: 2}

- name: a pod that selects no model is charged for each
  settings: {}
  input:
    object: {resource: pods}
    usage: {requests.nvidia.com/gpu: 1}
  answer:
    usage: {requests.nvidia.com/t4: 1, requests.nvidia.com/v100: 1, requests.nvidia.com/a100: 1}

- name: a model that is not listed has no key of its own
  settings: {}
  input:
    object: {resource: pods, nodeSelector: {nvidia.com/gpu.product: Other}}
    usage: {requests.nvidia.com/gpu: 1}
  answer: {}

- name: a pod without GPUs is left alone
  settings: {}
  input:
    object: {resource: pods}
    usage: {cpu: 1}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
