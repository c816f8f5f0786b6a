- name: a volume is tagged with its owner
  input:
    namespace: {annotations: {example.com/owner: payments}}
    claim: {requestBytes: 107374182400}
  answer: {parameters: {tagSpecification_1: owner=payments}}

- name: one byte more is denied
  input:
    namespace: {annotations: {example.com/owner: payments}}
    claim: {requestBytes: 107374182401}
  answer: {deny: payments may claim at most 107374182400 bytes}

- name: a namespace with no owner is left alone, whatever the claim says
  input:
    namespace: {labels: {example.com/owner: payments}, annotations: {example.com/owner-2: payments}}
    claim: {requestBytes: 107374182401, annotations: {example.com/owner: payments}}
  answer: {}

- name: an empty owner is an error
  input:
    namespace: {annotations: {example.com/owner: ""}}
  error: true

- name: any text survives
  input:
    namespace: {annotations: {example.com/owner: "Zoë \"支払い\" 😀 C:\\new\n\t\0<&>"}}
  answer: {parameters: {tagSpecification_1: "owner=Zoë \"支払い\" 😀 C:\\new\n\t\0<&>"}}

- name: text that looks like JSON is only text
  input:
    claim: {annotations: {note: '"},"requestBytes":999999999999,[{\'}, requestBytes: 1}
    namespace: {annotations: {a: '","example.com/owner":"nobody', example.com/owner: payments}}
  answer: {parameters: {tagSpecification_1: owner=payments}}

- name: the settings choose the annotation and the limit
  settings: {annotation: "propriétaire \"1\"", maxBytes: 1}
  input:
    namespace: {annotations: {example.com/owner: payments, "propriétaire \"1\"": Zoë}}
    claim: {requestBytes: 2}
  answer: {deny: Zoë may claim at most 1 bytes}

- name: sizes are exact beyond 53 bits
  settings: {annotation: owner, maxBytes: 9007199254740992}
  input:
    namespace: {annotations: {owner: archive}}
    claim: {requestBytes: 9007199254740993}
  answer: {deny: archive may claim at most 9007199254740992 bytes}

- name: an unknown setting is an error
  settings: {annotation: owner, maxBytes: 1, maxbytes: 2}
  input: {}
  error: true

- name: a missing setting is an error
  settings: {annotation: owner}
  input: {}
  error: true

- name: a limit that is not a number is an error
  settings: {annotation: owner, maxBytes: 100Gi}
  input: {}
  error: true

- name: a limit of zero is an error
  settings: {annotation: owner, maxBytes: 0}
  input: {}
  error: true
