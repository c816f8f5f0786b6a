- name: a small claim is rounded up
  settings: {minimum: 1Ki}
  input:
    claim: {requestBytes: 1}
  answer: {capacityBytes: 1024}

- name: a size that does not parse is an error
  settings: {minimum: large}
  input: {}
  error: parse_bytes
