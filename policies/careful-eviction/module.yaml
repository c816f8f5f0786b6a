# Below pool-timeouts: local data is not worth waiting for on a spot node that is gone.
priority: -10
# Under skip, an error would release what this module holds back.
onError: hold
settings:
  # The least that a pod with a hostPath volume, or an emptyDir on disk, waits for its node.
  localStorageSeconds: 1800
  # Whether pods leave through the Eviction API, and so wait for their disruption budgets.
  respectBudgets: true
