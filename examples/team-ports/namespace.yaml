apiVersion: v1
kind: Namespace
metadata:
  name: team-b
  labels:
    team: b
