{{- /* helm upgrade --reuse-values leaves out the values that an earlier chart did not have. */}}
{{- if hasKey .Values "uninstallHook" | ternary .Values.uninstallHook true }}
{{- $name := printf "%s-uninstall" .Release.Name }}
{{- $clusterName := printf "%s:uninstall" (include "trimtab.clusterName" .) }}
{{- $account := dict "kind" "ServiceAccount" "name" $name "namespace" .Release.Namespace }}
{{- $hook := dict "helm.sh/hook" "post-delete" "helm.sh/hook-delete-policy" "before-hook-creation,hook-succeeded,hook-failed" }}
{{- $jobHook := merge (dict "helm.sh/hook-weight" "1" "helm.sh/hook-output-log-policy" "hook-succeeded,hook-failed") $hook }}
# After helm uninstall, a Job runs engine uninstall. Without it, raised tolerations would keep pods on dead nodes for ever.
# The Job does nothing while the release's Deployment exists, so these manifests are safe to apply with the others.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
rules:
{{- include "trimtab.rule" (list "" "namespaces" "get") }}
# These show whether other engines stay.
{{- include "trimtab.rule" (list "apps" "deployments, statefulsets, daemonsets" "list") }}
{{- include "trimtab.rule" (list "authorization.k8s.io" "subjectaccessreviews" "create") }}
{{- include "trimtab.rule" (list "coordination.k8s.io" "leases" "list") }}
{{- include "trimtab.rule" (list "admissionregistration.k8s.io" "validatingwebhookconfigurations, mutatingwebhookconfigurations" "list") }}
{{- include "trimtab.rule" (list "admissionregistration.k8s.io" "validatingwebhookconfigurations, mutatingwebhookconfigurations" "delete") }}
  resourceNames: {{ include "trimtab.configurations" . }}
{{- include "trimtab.uninstallPermissions" . }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
rules:
{{- include "trimtab.rule" (list "" "configmaps, secrets, services, resourcequotas" "list, delete") }}
{{- include "trimtab.rule" (list "coordination.k8s.io" "leases" "delete") }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $clusterName | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $clusterName | quote }}}
subjects: [{{ toJson $account }}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $hook }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name | quote }}}
subjects: [{{ toJson $account }}]
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ $name | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" . | nindent 4 }}
  annotations: {{ toJson $jobHook }}
spec:
  backoffLimit: 2
  # A Job that Helm has stopped waiting for, or that another tool has applied, goes by itself.
  activeDeadlineSeconds: 3600
  ttlSecondsAfterFinished: 600
  template:
    metadata:
      # These must not match the selector of the engine's Service and disruption budget.
      labels:
        app.kubernetes.io/name: trimtab-uninstall
        {{- with .Values.podLabels }}{{ toYaml . | nindent 8 }}{{ end }}
      annotations: {{- toYaml .Values.podAnnotations | nindent 8 }}
    spec:
      restartPolicy: Never
      serviceAccountName: {{ $name | quote }}
      enableServiceLinks: false
      hostNetwork: {{ include "trimtab.hostNetwork" . }}
      imagePullSecrets: {{- toYaml .Values.imagePullSecrets | nindent 8 }}
      nodeSelector: {{- toYaml .Values.nodeSelector | nindent 8 }}
      securityContext: {{- include "trimtab.podSecurity" 65532 | nindent 8 }}
      tolerations: {{- include "trimtab.tolerations" . | nindent 8 }}
      containers:
        - name: uninstall
          image: {{ include "trimtab.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - uninstall
            - --namespace={{ .Release.Namespace }}
            - --only={{ .Release.Name }}
            - --controllers={{ concat .Values.controllers .Values.replace | uniq | join "," }}
          resources: {{- toYaml .Values.resources | nindent 12 }}
          securityContext: {{- include "trimtab.containerSecurity" . | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
{{- end }}
