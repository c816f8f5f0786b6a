{{- $class := include "trimtab.priorityClass" . }}
{{- if and (hasPrefix "system-" $class) (ne .Release.Namespace "kube-system") }}
# GKE, and any cluster that limits the system's priority classes, admits such a pod only in a namespace with a quota on its class.
# This quota has no limit. So a pod does not depend on its status, which nobody writes while the engine is down and replaces quota.
apiVersion: v1
kind: ResourceQuota
metadata:
  name: {{ .Release.Name }}-priority
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
spec:
  scopeSelector:
    matchExpressions:
      - {scopeName: PriorityClass, operator: In, values: [{{ $class | quote }}]}
{{- end }}
