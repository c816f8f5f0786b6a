apiVersion: batch/v1
kind: CronJob
metadata:
  name: sync
  namespace: default
  labels: {trimtab.dev/changes: "true"}
  annotations: {trimtab.dev/managed: "true"}
spec:
  # Suspended for the stock controller, so that the engine runs it.
  suspend: true
  schedule: "*/10 * * * *"
  jobTemplate:
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: sync, image: sync}]
