# What engine status, diff and explain need. Bind it to those who review modules.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ include "trimtab.clusterName" . }}:review"
  labels: {{- include "trimtab.labels" . | nindent 4 }}
rules:
{{- include "trimtab.rule" (list "" "namespaces, nodes, pods, services, persistentvolumeclaims, persistentvolumes, configmaps, resourcequotas" "get, list") }}
{{- include "trimtab.rule" (list "coordination.k8s.io" "leases" "list") }}
{{- include "trimtab.previewPermissions" . }}
