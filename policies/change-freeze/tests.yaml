- name: a slot in a freeze is skipped, whatever its time zone
  settings: &freeze {freezes: [{name: sale, from: "2025-11-28T00:00:00Z", until: "2025-11-29T00:00:00Z"}]}
  input: {cronJob: &deploy {labels: {trimtab.dev/changes: "true"}}, scheduledTime: "2025-11-27T19:00:00-05:00"}
  answer: {skip: true}

- name: the one at its end runs
  settings: *freeze
  input: {cronJob: *deploy, scheduledTime: "2025-11-29T00:00:00Z"}
  answer: {}

- name: a backup runs all through it
  settings: *freeze
  input: {scheduledTime: "2025-11-28T12:00:00Z"}
  answer: {}

- name: a freeze with no end is an error
  settings: {freezes: [{name: sale, from: "2025-11-28T00:00:00Z"}]}
  input: {}
  error: true

- name: the settings in module.yaml are sound
  input: {}
  answer: {}
