- name: a zone that is wholly down is paused
  settings: {}
  input: {zone: {nodes: 10, unready: 10, state: FullDisruption}, nodesPerSecond: 0.1}
  answer: {nodesPerSecond: 0}

- name: a zone of one node is not
  settings: {}
  input: {zone: {nodes: 1, unready: 1, state: FullDisruption}, nodesPerSecond: 0.1}
  answer: {}

- name: a zone with a ready node keeps its rate
  settings: {}
  input: {zone: {nodes: 60, unready: 59, state: PartialDisruption}, nodesPerSecond: 0.01}
  answer: {}

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
