settings:
  # CIDRs of either family. Give every cluster the same.
  ranges: [10.96.128.0/17]
