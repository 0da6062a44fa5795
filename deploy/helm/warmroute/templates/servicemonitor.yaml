{{- if .Values.serviceMonitor.enabled -}}
{{- $secret := required "serviceMonitor needs adminToken.existingSecret, since /metrics answers only with the token" .Values.adminToken.existingSecret -}}
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "warmroute.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels:
    {{- merge (include "warmroute.labels" . | fromYaml) .Values.serviceMonitor.labels | toYaml | nindent 4 }}
spec:
  selector:
    matchLabels:
      {{- include "warmroute.selector" . | nindent 6 }}
      app.kubernetes.io/component: admin
  endpoints:
    - port: admin
      path: /metrics
      scheme: {{ include "warmroute.adminScheme" . }}
      {{- with .Values.serviceMonitor.tlsConfig }}
      tlsConfig: {{ toJson . }}
      {{- end }}
      interval: {{ .Values.serviceMonitor.interval }}
      authorization:
        credentials: {name: {{ quote $secret }}, key: {{ quote .Values.adminToken.key }}}
      # The alert rules expect this job name.
      relabelings:
        - {action: replace, targetLabel: job, replacement: warmroute}
{{- end }}
