{{- define "trimtab.selector" -}}
app.kubernetes.io/name: trimtab
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "trimtab.labels" -}}
{{ include "trimtab.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "trimtab.metadata" -}}
name: {{ .Release.Name | quote }}
namespace: {{ .Release.Namespace | quote }}
labels: {{- include "trimtab.labels" . | nindent 2 }}
{{- end }}

{{- define "trimtab.clusterName" -}}
{{ .Release.Namespace }}:{{ .Release.Name }}
{{- end }}

{{- define "trimtab.account" -}}
{{ .Values.serviceAccount.name | default .Release.Name }}
{{- end }}

{{- define "trimtab.webhooks" -}}
{{- $on := concat .Values.controllers .Values.replace }}
{{- if or (has "quota" $on) (has "service-ip" $on) }}true{{ end }}
{{- end }}

{{/* One rule, from its group, resources and verbs. */}}
{{- define "trimtab.rule" }}
- apiGroups: [{{ index . 0 | quote }}]
  resources: [{{ index . 1 }}]
  verbs: [{{ index . 2 }}]
{{- end }}
