- name: a batch pod pays half
  input:
    object: {resource: pods, priorityClass: batch}
    usage: {requests.cpu: 3}
  answer: {usage: {requests.cpu: 1.5}}

- name: any other pays in full
  input:
    object: {resource: pods}
  answer: {}
