# Above aws-ebs, so that a claim's own IOPS win over those worked out from its class.
priority: 10
settings:
  # The parameters that a claim may set with trimtab.dev/NAME, and the most that it gets
  # in a namespace that has no trimtab.dev/max-NAME. Other names are ignored.
  parameters:
    iops: 3000
    throughput: 125
  # The tags that a claim may set with tags.trimtab.dev/KEY. Other keys are ignored.
  tags: [app, cost-center, team]
