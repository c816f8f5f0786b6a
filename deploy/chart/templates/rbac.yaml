{{- $on := concat .Values.controllers .Values.replace }}
{{- $replace := .Values.replace }}
{{- if .Values.serviceAccount.create }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "trimtab.account" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{- toYaml .Values.serviceAccount.annotations | nindent 4 }}
---
{{- end }}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "trimtab.clusterName" . | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
rules:
{{- include "trimtab.rule" (list "" "events" "create, patch") }}
{{- include "trimtab.rule" (list "" "namespaces" "get, list, watch") }}
# This role owns the webhook configurations, so they go with it.
{{- include "trimtab.rule" (list "rbac.authorization.k8s.io" "clusterroles" "get") }}
  resourceNames: [{{ include "trimtab.clusterName" . | quote }}]
# A controller that is switched off must not leave its webhook behind.
{{- include "trimtab.rule" (list "admissionregistration.k8s.io" "validatingwebhookconfigurations, mutatingwebhookconfigurations" "get, delete") }}
  resourceNames: [trimtab-{{ .Release.Name }}]

{{- if has "storage" $on }}
# storage. A class with a provisioner secret also needs get on that Secret; grant that where it is.
{{- include "trimtab.rule" (list "" "persistentvolumes" "get, list, watch, create, patch, delete") }}
{{- include "trimtab.rule" (list "" "persistentvolumeclaims" "get, list, watch, patch") }}
{{- include "trimtab.rule" (list "" "nodes" "get, list, watch") }}
{{- include "trimtab.rule" (list "storage.k8s.io" "storageclasses, csinodes, volumeattachments" "get, list, watch") }}
{{- include "trimtab.rule" (list "storage.k8s.io" "volumeattributesclasses" "get") }}
{{- include "trimtab.rule" (list "snapshot.storage.k8s.io" "volumesnapshots" "get, list, patch") }}
{{- include "trimtab.rule" (list "snapshot.storage.k8s.io" "volumesnapshotcontents" "get") }}
{{- end }}

{{- if has "quota" $on }}
# quota
{{- include "trimtab.rule" (list "trimtab.dev" "policyquotas" "list, watch") }}
{{- include "trimtab.rule" (list "trimtab.dev" "policyquotas/status" "update") }}
{{- include "trimtab.rule" (list "" "pods, services, persistentvolumeclaims, configmaps, replicationcontrollers" "get, list, watch") }}
{{- include "trimtab.rule" (list "admissionregistration.k8s.io" "validatingwebhookconfigurations" "get, list, watch, create, update, delete") }}
{{- include "trimtab.rule" (list "resource.k8s.io" "deviceclasses, resourceclaims" "get, list, watch") }}
{{- range .Values.countedResources }}
{{- $parts := splitList "." (trimPrefix "count/" .) }}
{{- include "trimtab.rule" (list (rest $parts | join ".") (first $parts | quote) "get, list, watch") }}
{{- end }}
{{- end }}
{{- if has "quota" $replace }}
{{- include "trimtab.rule" (list "" "resourcequotas" "list, watch") }}
{{- include "trimtab.rule" (list "" "resourcequotas/status" "patch") }}
{{- end }}

{{- if has "eviction" $on }}
# eviction
{{- include "trimtab.rule" (list "" "pods" "get, list, watch, patch, delete") }}
{{- include "trimtab.rule" (list "" "pods/status" "patch") }}
{{- include "trimtab.rule" (list "" "pods/eviction" "create") }}
{{- include "trimtab.rule" (list "" "nodes" "get, list, watch, patch") }}
{{- end }}
{{- if has "eviction" $replace }}
{{- include "trimtab.rule" (list "" "nodes/status" "patch") }}
{{- include "trimtab.rule" (list "coordination.k8s.io" "leases" "get, list, watch") }}
{{- end }}

{{- if has "service-ip" $on }}
# service-ip
{{- include "trimtab.rule" (list "" "services" "get, list, watch") }}
{{- include "trimtab.rule" (list "networking.k8s.io" "servicecidrs, ipaddresses" "list, watch") }}
{{- include "trimtab.rule" (list "admissionregistration.k8s.io" "mutatingwebhookconfigurations" "get, list, watch, create, update, delete") }}
{{- if eq (toString .Values.settings.repair) "true" }}
{{- include "trimtab.rule" (list "networking.k8s.io" "ipaddresses" "create, delete") }}
{{- end }}
{{- end }}
{{- if has "service-ip" $replace }}
{{- include "trimtab.rule" (list "networking.k8s.io" "servicecidrs, servicecidrs/status" "patch") }}
{{- end }}

{{- if has "node-ipam" $replace }}
# node-ipam
{{- include "trimtab.rule" (list "" "nodes" "list, watch, patch") }}
{{- include "trimtab.rule" (list "networking.k8s.io" "servicecidrs" "list, watch") }}
{{- end }}

{{- if has "endpoints" $on }}
# endpoints
{{- include "trimtab.rule" (list "discovery.k8s.io" "endpointslices" "list, watch, create, update, delete") }}
{{- include "trimtab.rule" (list "" "services, pods, nodes" "get, list, watch") }}
{{- include "trimtab.rule" (list "" "services/finalizers" "update") }}
{{- include "trimtab.rule" (list "" "endpoints" "get, list, watch, create, update, delete") }}
{{- end }}

{{- if has "cronjob" $on }}
# cronjob
{{- include "trimtab.rule" (list "batch" "cronjobs" "get, list, watch") }}
{{- include "trimtab.rule" (list "batch" "cronjobs/status" "patch") }}
{{- include "trimtab.rule" (list "batch" "cronjobs/finalizers" "update") }}
{{- include "trimtab.rule" (list "batch" "jobs" "get, list, watch, create, delete") }}
{{- end }}

{{- if has "ephemeral" $replace }}
# ephemeral
{{- include "trimtab.rule" (list "" "pods" "list, watch") }}
{{- include "trimtab.rule" (list "" "pods/finalizers" "update") }}
{{- include "trimtab.rule" (list "" "persistentvolumeclaims" "get, list, watch, create") }}
{{- end }}

{{- if has "protection" $replace }}
# protection
{{- include "trimtab.rule" (list "" "pods" "list, watch") }}
{{- include "trimtab.rule" (list "" "persistentvolumeclaims, persistentvolumes" "list, watch, patch") }}
{{- end }}

{{- if has "garbage" $replace }}
# garbage, which like the stock collector must reach every kind
{{- include "trimtab.rule" (list "*" "'*'" "get, list, watch, patch, delete") }}
{{- end }}

{{- if has "namespace" $replace }}
# namespace, likewise
{{- include "trimtab.rule" (list "*" "'*'" "list, delete, deletecollection") }}
{{- include "trimtab.rule" (list "" "namespaces/status, namespaces/finalize" "update") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
rules:
{{- include "trimtab.rule" (list "" "configmaps" "get, list, watch, create, update, patch, delete") }}
{{- include "trimtab.rule" (list "coordination.k8s.io" "leases" "get, list, watch, create, update, patch, delete") }}
{{- if include "trimtab.webhooks" . }}
# The webhooks' certificate authority.
{{- include "trimtab.rule" (list "" "secrets" "get, list, watch, create, update") }}
{{- end }}
{{- if has "quota" $replace }}
# The canary of quota.
{{- include "trimtab.rule" (list "" "resourcequotas" "get, create, delete") }}
{{- end }}
{{- if has "endpoints" $replace }}
# The canary of endpoints.
{{- include "trimtab.rule" (list "" "services" "create, delete") }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "trimtab.clusterName" . | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ include "trimtab.clusterName" . | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "trimtab.account" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ .Release.Name | quote }}}
subjects:
  - {kind: ServiceAccount, name: {{ include "trimtab.account" . | quote }}, namespace: {{ .Release.Namespace | quote }}}
{{- if has "quota" $on }}
---
# Lets whoever can see a namespace's ResourceQuotas see its PolicyQuotas.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: "{{ include "trimtab.clusterName" . }}:view"
  labels:
    {{- include "trimtab.labels" . | nindent 4 }}
    rbac.authorization.k8s.io/aggregate-to-view: "true"
rules:
{{- include "trimtab.rule" (list "trimtab.dev" "policyquotas" "get, list, watch") }}
{{- end }}
