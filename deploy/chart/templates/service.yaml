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
        - ipBlock: {cidr: {{ quote . }}}
        {{- end }}
{{- end }}
{{- end }}
