- name: a pod that can only run on spot nodes pays a share of its CPU and memory
  settings: {}
  input:
    object: {resource: pods, nodeSelector: {karpenter.sh/capacity-type: spot}}
    usage: {pods: 1, cpu: 2, requests.cpu: 2, limits.memory: 1073741824, requests.nvidia.com/gpu: 1}
  answer:
    usage: {cpu: 0.6, requests.cpu: 0.6, limits.memory: 322961408}

- name: a pod for other nodes pays in full
  settings: {}
  input:
    object: {resource: pods, nodeSelector: {karpenter.sh/capacity-type: on-demand}}
    usage: {cpu: 2}
  answer: {}

- name: a label on the pod itself earns nothing
  settings: {}
  input:
    object: {resource: pods, labels: {karpenter.sh/capacity-type: spot}}
    usage: {cpu: 2}
  answer: {}

- name: a factor written as a percentage is refused
  settings: {factor: 30}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
