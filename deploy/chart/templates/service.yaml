{{- if include "trimtab.webhooks" . }}
apiVersion: v1
kind: Service
metadata: {{- include "trimtab.metadata" . | nindent 2 }}
spec:
  selector: {{- include "trimtab.selector" . | nindent 4 }}
  ports:
    - {name: webhook, port: 443, targetPort: webhook}
{{- with .Values.webhook.allowFrom }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {{- include "trimtab.metadata" $ | nindent 2 }}
spec:
  podSelector:
    matchLabels: {{- include "trimtab.selector" $ | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: metrics}]
    - ports: [{port: webhook}]
      from:
        {{- range . }}
        - {{ kindIs "string" . | ternary (dict "ipBlock" (dict "cidr" .)) . | toJson }}
        {{- end }}
{{- end }}
{{- with .Values.webhook.clientCA }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $.Release.Name }}-client-ca
  namespace: {{ $.Release.Namespace | quote }}
  labels: {{- include "trimtab.labels" $ | nindent 4 }}
data:
  ca.crt: {{ toJson . }}
{{- end }}
{{- end }}
