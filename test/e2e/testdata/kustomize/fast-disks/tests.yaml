- name: a gold namespace gets SSDs
  input: {namespace: {labels: {tier: gold}}}
  answer: {parameters: {type: ssd}}
